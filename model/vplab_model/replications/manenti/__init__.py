"""The two-stream networks of Manenti, Dizaji and Schwiedrzik (2023)."""
