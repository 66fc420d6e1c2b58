import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.test import Client
from django.utils import timezone

from runs.accounts import links
from runs.accounts.actions import accept_invitation, add_user, change_access, roles_of
from runs.accounts.models import Invitation
from runs.refusals import Conflict

pytestmark = pytest.mark.django_db
PASSWORD = "correct horse battery"


def join(link, name, password=PASSWORD):
    return Client().post(link, {"username": name, "password1": password, "password2": password})


def invite(client, admin, **fields):
    client.force_login(admin)
    return client.post("/people/", fields).context["link"]


def test_the_setup_link_creates_the_first_admin_and_signs_them_in():
    response = join(links.setup_link("http://127.0.0.1:8123"), "first")
    assert response.url == "/"
    assert response.wsgi_request.user == User.objects.get(is_superuser=True, is_staff=True)


def test_every_setup_link_is_dead_for_good_once_there_is_an_admin():
    earlier, later = links.setup_link(""), links.setup_link("")
    add_user(User(username="first"), ["admin"])
    assert links.setup_link("") is None
    User.objects.all().delete()
    assert [join(link, "late").status_code for link in (earlier, later)] == [404, 404]


def test_a_setup_link_is_dead_when_the_admin_came_from_elsewhere():
    link = links.setup_link("")
    User.objects.create_superuser("first")
    assert join(link, "late").status_code == 404


def test_an_invitation_gives_its_roles_once(client, admin):
    link = invite(client, admin, roles=["reviewer", "auditor"])
    assert link.split("/")[-2] not in str(list(Invitation.objects.values()))
    join(link, "colleague")
    assert roles_of(User.objects.get(username="colleague")) == ["reviewer", "auditor"]
    assert join(link, "another").status_code == 404


def test_of_two_people_who_opened_one_invitation_only_one_joins(client, admin):
    invite(client, admin)
    seen_by_one, seen_by_other = Invitation.objects.get(), Invitation.objects.get()
    accept_invitation(seen_by_one, User(username="one"))
    with pytest.raises(Conflict):
        accept_invitation(seen_by_other, User(username="other"))


@pytest.mark.parametrize(
    ("name", "password", "error"),
    [("colleague", "password", "too common"), ("ADMIN", PASSWORD, "already exists")],
)
def test_a_refused_form_does_not_use_up_the_link(client, admin, name, password, error):
    link = invite(client, admin)
    assert error in join(link, name, password).text
    assert join(link, "colleague").status_code == 302


@pytest.mark.parametrize("ending", ["expired", "withdrawn", "author demoted"])
def test_an_invitation_ends(client, admin, ending):
    link = invite(client, admin)
    if ending == "expired":
        Invitation.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    elif ending == "withdrawn":
        client.post(f"/people/invitations/{Invitation.objects.get().id}/revoke/")
    else:
        change_access(admin, roles=[], active=True, actor=add_user(User(username="b"), ["admin"]))
    assert "no longer works" in join(link, "colleague").text


def test_a_role_in_the_address_is_preselected(client, admin):
    client.force_login(admin)
    page = client.get("/people/?role=reviewer").text
    assert re.findall(r'value="(\w+)"[^>]* checked', page) == ["reviewer"]


def test_only_admins_manage_people(client, auditor):
    assert client.get("/people/").url == "/login/?next=/people/"
    client.force_login(auditor)
    for path in ("", f"{auditor.id}/", f"{auditor.id}/reset/", "invitations/1/revoke/"):
        assert client.post(f"/people/{path}", {"roles": "admin"}).status_code == 403


def test_changing_roles_keeps_other_groups(client, admin, reviewer):
    reviewer.groups.create(name="finance")
    client.force_login(admin)
    client.post(f"/people/{reviewer.id}/", {"roles": "auditor", "active": "on"})
    assert {group.name for group in reviewer.groups.all()} == {"auditor", "finance"}


def test_an_admin_cannot_shut_themselves_out(client, admin):
    client.force_login(admin)
    assert "another admin" in client.post(f"/people/{admin.id}/", {"active": "on"}).text
    assert User.objects.get(id=admin.id).is_superuser


def test_role_groups_exist_from_the_start_and_cannot_be_deleted(client, admin):
    client.force_login(admin)
    group = Group.objects.get(name="auditor")
    assert client.get(f"/admin/auth/user/{admin.id}/change/").status_code == 200
    assert client.post(f"/admin/auth/group/{group.id}/delete/", {"post": "yes"}).status_code == 403
