"""What the runtime holds a model to. These rules only ever restrict, so they need no authority.

The model cannot alter this code. Nothing here is relied on for the broker's promises.
"""
