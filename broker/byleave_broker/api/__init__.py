"""All that a front may use of the broker, in one module for each area. A command loads only its areas."""
