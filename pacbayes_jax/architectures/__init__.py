"""Classifying networks: their weights, their forward passes, and exact draws of their scores."""
