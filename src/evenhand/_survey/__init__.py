"""Human evaluation, after Wang and Demberg (2024): the questionnaire, its key and its answers."""
