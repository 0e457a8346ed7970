"""The models: one package each, with its objective, its initialization and its fitted form."""
