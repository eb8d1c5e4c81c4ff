"""Measures a model's clean, average-warp and worst-warp error, and writes a report.

python -m itn_tf.evaluate --model=runs/digits --data=sample --out=runs/digits-warped
"""

import itn_tf
from itn_tf.cli import print_report, run_command
from itn_tf.evaluation.settings import EvaluateSettings


def main(settings: EvaluateSettings) -> None:
    from itn_tf.evaluation.claims import verdict  # These would slow --help.
    from itn_tf.evaluation.report import training_note

    metrics = itn_tf.evaluate_model(**settings.flat())
    changed = ("average_warp", "worst_warp", "lighting", "blur") if settings.draws else ()
    for kind in ("clean", *changed):
        print(f"{kind.capitalize().replace('_', '-')} error: {metrics[f'{kind}_error']:.2%}")
    if "claims" in metrics:
        print(verdict(metrics["claims"]))
    if note := training_note(metrics):
        print(note)
    if old := metrics.get("baseline"):
        print(
            f"On the baseline's classes: {old['error_before']:.2%} before, "
            f"{old['error_after']:.2%} now; {len(old['better'])} better, {len(old['worse'])} worse"
        )
    print_report(settings.out)


if __name__ == "__main__":
    run_command(__doc__, EvaluateSettings, main)
