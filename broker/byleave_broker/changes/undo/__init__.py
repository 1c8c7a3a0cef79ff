"""What each call changed, kept so that it can be taken back."""
