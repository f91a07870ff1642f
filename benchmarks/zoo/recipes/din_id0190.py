SKIPPED = "importing its deepctr package asks PyPI for the latest version"
