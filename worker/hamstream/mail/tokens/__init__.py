"""The tokenizer: parsed mail in, 64-bit token hashes out. docs/tokens.md lists the tokens."""

from hamstream.mail.tokens.batch import token_names, tokenize, tokenize_with_names
from hamstream.mail.tokens.names import Names, token_hash

__all__ = ["Names", "token_hash", "token_names", "tokenize", "tokenize_with_names"]
