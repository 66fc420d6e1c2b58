"""Run in the site's own environment: adds people, and prints their tokens and sessions."""

import json
import sys

import django

django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.db import transaction  # noqa: E402
from django.test import Client  # noqa: E402

from runs.api.tokens import create_token  # noqa: E402


def add(name):
    user = User.objects.create_user(name)
    client = Client()
    client.force_login(user)
    return {"token": create_token(user, "benchmark"), "session": client.cookies["sessionid"].value}


with transaction.atomic():
    print(json.dumps([add(f"member{number}") for number in range(int(sys.argv[1]))]))
