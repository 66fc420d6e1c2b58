from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from runs.api.models import Token
from runs.api.tokens import create_token, use_token


def test_the_command_prints_only_a_token_and_stores_only_its_hash(owner):
    output = StringIO()
    call_command("token", owner.username, stdout=output)
    [secret] = output.getvalue().splitlines()
    assert use_token(secret).user == owner
    assert secret not in str(Token.objects.values())
    with pytest.raises(CommandError, match="no user named"):
        call_command("token", "nobody")


def test_a_token_in_use_costs_one_query(owner, django_assert_num_queries):
    secret = create_token(owner, "script")
    use_token(secret)
    with django_assert_num_queries(1):
        assert use_token(secret).used_at


def test_a_session_does_not_open_the_api(client, owner):
    client.force_login(owner)
    assert client.get("/api/runs").status_code == 401


def test_a_member_cannot_see_or_revoke_the_token_of_another(client, owner, teammate):
    secret = create_token(owner, "nightly report")
    client.force_login(teammate)
    assert "nightly report" not in client.get("/tokens/").text
    assert client.post(f"/tokens/{Token.objects.get().id}/revoke").status_code == 404
    assert use_token(secret)


def test_an_admin_revokes_a_token_but_cannot_make_or_move_one(client, owner, admin):
    secret = create_token(owner, "script")
    path = f"/admin/api/token/{Token.objects.get().id}"
    client.force_login(admin)
    assert client.post("/admin/api/token/add/", {"user": owner.id}).status_code == 403
    assert client.post(f"{path}/change/", {"user": admin.id}).status_code == 403
    client.post(f"{path}/delete/", {"post": "yes"})
    assert use_token(secret) is None
