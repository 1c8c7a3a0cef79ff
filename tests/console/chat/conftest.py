from support.conversation import talk

__all__ = ["talk"]
