"""The person's config, and the model's endpoint that follows from it."""

from byleave_broker.settings import catalogue, config, config_editing
from byleave_broker.settings.config import Config, ProviderName, load_config
from byleave_broker.settings.model_endpoint import (
    DEFAULT_MODELS,
    VENDOR_URLS,
    Endpoint,
    NotSetUp,
    RelayedProvider,
    checked_key,
    checked_url,
    choose_endpoint,
    gemini_endpoint,
    usual_url,
)
