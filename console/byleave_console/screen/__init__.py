"""The chat's screen process: the prompt, Markdown and progress. It has no key, authority or terminal."""
