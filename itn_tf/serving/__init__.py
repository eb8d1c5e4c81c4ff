"""SavedModels: writing them, and predicting from them."""
