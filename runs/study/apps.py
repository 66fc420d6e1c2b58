from django.apps import AppConfig


class StudyConfig(AppConfig):
    name = "runs.study"
