"""Compares few-shot methods on the same episodes: mean accuracy with 95% intervals.

python -m itn_tf.episodes --bank=banks/shop --data=other-photos/ --out=runs/episodes
"""

import itn_tf
from itn_tf.cli import print_report, print_table, run_command
from itn_tf.fewshot.settings import EpisodeSettings


def main(settings: EpisodeSettings) -> None:
    from itn_tf.fewshot.results import results_table  # SciPy would slow --help.

    print_table(results_table(itn_tf.compare_methods(**settings.flat())))
    print_report(settings.out)


if __name__ == "__main__":
    run_command(__doc__, EpisodeSettings, main)
