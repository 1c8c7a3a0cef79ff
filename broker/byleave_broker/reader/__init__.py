"""The settings reader: a short-lived process that finds and parses all that a broker's rules come from.

A broker imports only `process`, `messages` and `failures`. The other modules run in the reader.
"""
