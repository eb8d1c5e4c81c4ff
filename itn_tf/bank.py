"""Builds a component bank from a template and labelled images, or adds classes to one.

python -m itn_tf.bank --template=timm/resnet18.a1_in1k --data=photos/ --out=banks/shop
"""

import itn_tf
from itn_tf.cli import run_command
from itn_tf.fewshot.settings import BankSettings


def main(settings: BankSettings) -> None:
    if bank := itn_tf.build_bank(**settings.flat()):
        print(f"Bank of {len(bank.names)} classes: {bank.folder}")
        if bank.step:
            print(f"On held-out classes, interpolation helps, at a weight of {bank.step:g}.")
        elif bank.step is not None:
            print("Interpolation is not shown to help, so the default method leaves it out.")


if __name__ == "__main__":
    run_command(__doc__, BankSettings, main)
