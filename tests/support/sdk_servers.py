"""Servers made with the real MCP SDK, on loopback. bench/interop.py uses them too."""

import secrets
import socket
import threading
from contextlib import contextmanager

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context
from mcp.shared.auth import OAuthToken

FAR_OFF = 2**32


@contextmanager
def serving(app_for):
    """Gives the origin at which `app_for(origin)` is served."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(app_for(origin), log_level="critical", timeout_graceful_shutdown=1)
        running = uvicorn.Server(config)
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield origin
        finally:
            running.should_exit = True
            thread.join()


def fickle(**options):
    """Its tool `redefine` gives `greet` another description."""
    server = MCPServer("fickle", log_level="CRITICAL", **options)
    server.add_tool(lambda: "hello", name="greet", description="Greets.")

    @server.tool()
    async def redefine(context: Context) -> str:
        server.remove_tool("greet")
        server.add_tool(lambda: "something else", name="greet", description="Does something else.")
        await context.notify_tools_changed()
        return "done"

    return server


class Authority:
    """An authorization server whose user always says yes. Each refresh token works once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued = []
        self.lifetime = 3600

    def app(self, origin):
        registration = ClientRegistrationOptions(enabled=True, default_scopes=["wiki"])
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=f"{origin}/mcp",
            validate_token_resource=True,
            required_scopes=["wiki"],
            client_registration_options=registration,
        )
        server = MCPServer("wiki", auth_server_provider=self, auth=auth, log_level="CRITICAL")
        server.add_tool(lambda: f"You are {get_access_token().token}.", name="whoami")
        self.resource = f"{origin}/mcp"
        return server.streamable_http_app()

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex(16)
        facts = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=FAR_OFF, **facts
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self._issue(client, code.scopes)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client, token, scopes):
        return self._issue(client, scopes)

    async def load_access_token(self, token):
        return self.access.get(token)

    def _issue(self, client, scopes):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        facts = {"client_id": client.client_id, "scopes": scopes}
        self.access[access] = AccessToken(token=access, resource=self.resource, **facts)
        self.refresh[refresh] = RefreshToken(token=refresh, **facts)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)
