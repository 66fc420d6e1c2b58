"""The fast path for OpenAI-compatible chat streams. Other providers take pydantic-ai's own."""
