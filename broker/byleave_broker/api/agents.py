"""A conversation with the built-in agent, and the events that it tells of."""

from byleave_broker.agent_host.conversation import Conversation, open_conversation
from byleave_broker.agent_host.events import CallEnded, CallStarted, Event, Listener, Notice
from byleave_broker.agent_host.model_calls import Connecting, Delta, Model, Retrying, Spent
from byleave_broker.agent_host.monitor import TooManySteps
