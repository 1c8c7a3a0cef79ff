"""The one path of a call, and the broker that its sessions share."""
