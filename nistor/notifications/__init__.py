"""Tells owners and subscribers of incidents and breaks, by Slack, Google Chat and e-mail."""
