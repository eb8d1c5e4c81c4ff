"""The settings of `predict` and `export`."""

from itn_tf.settings import REQUIRED, Settings, setting


class PredictSettings(Settings):
    model: str = setting(REQUIRED, "A run folder, a SavedModel, or a base path of SavedModels.")
    json: bool = setting(False, "Print JSON Lines of path, label, probability and familiarity.")


class ExportSettings(Settings):
    model: str = setting(REQUIRED, "A finished run folder, or a folder of styles.")
    out: str = setting(REQUIRED, "A TF Serving base path, which gets the next numbered version.")
