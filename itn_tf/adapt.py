"""Edits a run, or learns new classes from a bank, and writes a new run folder.

python -m itn_tf.adapt --model=runs/photos --support=new/ --out=runs/photos-and-new
python -m itn_tf.adapt --model=runs/photos --remove=kiwi --rename=lime:lemon --out=runs/fewer
python -m itn_tf.adapt --bank=banks/shop --support=new/ --out=runs/new
"""

import itn_tf
from itn_tf.cli import print_run, run_command
from itn_tf.evaluation.summary import edit_lines, figures
from itn_tf.fewshot.settings import AdaptSettings


def main(settings: AdaptSettings) -> None:
    metrics = itn_tf.adapt_classifier(**settings.flat())
    print_run(settings.out, [*edit_lines(metrics), *figures(metrics)])


if __name__ == "__main__":
    run_command(__doc__, AdaptSettings, main)
