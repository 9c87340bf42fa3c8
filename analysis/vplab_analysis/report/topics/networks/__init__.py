"""The two-stream networks, which replicate those of Manenti, Dizaji and Schwiedrzik (2023)."""
