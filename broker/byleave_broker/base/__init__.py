"""What every floor uses: errors, paths, safe file access and starting our own processes."""
