"""Learns new classes from a few pictures, and writes a run folder with a report and a SavedModel.

python -m itn_tf.adapt --model=runs/photos --support=new/ --out=runs/photos-and-new
python -m itn_tf.adapt --bank=banks/shop --support=new/ --out=runs/new
"""

import itn_tf
from itn_tf.cli import print_run, run_command
from itn_tf.evaluation.summary import figures
from itn_tf.fewshot.settings import AdaptSettings


def main(settings: AdaptSettings) -> None:
    print_run(settings.out, figures(itn_tf.adapt_classifier(**settings.flat())))


if __name__ == "__main__":
    run_command(__doc__, AdaptSettings, main)
