from tests.support.postgres import postgres, postgres_settings  # noqa: F401
