"""Localisation beside KISS-Matcher and small_gicp."""
