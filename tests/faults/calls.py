"""A good call of each tool, with every argument, for the fuzzers to damage."""

LINES = [{"op": "replace", "line": 1, "end_line": 2, "content": "x"}]
FILE_CALLS = [
    ("read", {"path": "src/a.py", "offset": 1, "limit": 2}),
    ("read", {"path": "src/a.py", "start_line": 1, "end_line": 2}),
    ("read", {"path": ".env", "offset": 0, "limit": 1}),
    ("write", {"path": "new/b.txt", "content": "pear\n", "overwrite": True}),
    ("edit", {"path": "notes.txt", "old_string": "pear", "new_string": "pear", "replace_all": True}),
    ("edit", {"path": "notes.txt", "snapshot_id": "0123456789ab", "operations": LINES}),
    ("delete", {"path": "new/b.txt"}),
    ("ls", {"path": "src", "all": True, "recursive": True, "long": True}),
    ("tree", {"path": "src", "max_depth": 2}),
    ("stat", {"path": "src/a.py"}),
    ("diff", {"old_path": "src/a.py", "new_path": "notes.txt"}),
    ("glob", {"pattern": "**/*.{py,txt}", "path": "src"}),
    ("grep", {"pattern": "we(i)gh", "path": "src", "include": "*.py", "max_results": 5}),
    ("find_symbol", {"name": "Crate.weigh", "path": "src"}),
    ("find_references", {"name": "weigh", "file": "src/a.py"}),
    ("list_symbols", {"path": "src", "kind": "method"}),
    ("list_imports", {"file": "src/a.py"}),
    ("document_extract", {"path": "a.html", "max_bytes": 100}),
    ("read_image", {"path": "a.png"}),
]
NEEDS = {"read": ["src"], "write": ["out/c.txt"]}
COMMAND_CALLS = [
    ("bash", {"command": "true", "timeout_secs": 20, "background": False, "needs": NEEDS}),
    ("exec", {"command": "true", "args": ["a"], "cwd": "src", "env": {"MODE": "b"}, "timeout_secs": 20}),
    ("job_output", {"job": "j1", "offset": 0, "limit": 2}),
    ("job_stop", {"job": "j1"}),
    ("git_status", {"path": "src"}),
    ("git_diff", {"staged": False, "path": "src", "base_ref": "HEAD", "head_ref": "main"}),
    ("git_log", {"max_count": 2}),
    ("git_show", {"revision": "HEAD"}),
    ("git_add", {"paths": ["src/a.py"]}),
    ("git_commit", {"message": "Weigh", "all": True}),
    ("git_checkout", {"branch": "side", "create": True}),
]
OTHER_CALLS = [
    ("bash", {"command": "true", "needs": {"network": ["b.test:81", "[::1]:82", "unix:/run/plums"]}}),
    ("git_push", {"remote": "origin", "branch": "main", "force": False}),
    ("git_pull", {"remote": "origin"}),
    ("fetch_url", {"url": "https://b.test:8443/a?b=c#d"}),
    ("http_request", {"url": "http://[::1]:81/", "method": "POST", "headers": {"A": "b"}, "body": "c"}),
    ("save_url", {"url": "https://b.test/a", "destination": "a.bin"}),
    ("web_search", {"query": "pears", "max_results": 3}),
]
"""These could reach the network, so they are only ever decided."""
