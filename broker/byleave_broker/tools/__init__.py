"""Tool descriptions: from arguments to facets and a job."""
