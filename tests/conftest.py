import hypothesis

pytest_plugins = ["support.project"]

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")
