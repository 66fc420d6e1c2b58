from django.db import migrations

from runs.log.immutable import refuse_updates


class Migration(migrations.Migration):
    dependencies = [("approvals", "0001_initial")]
    operations = [refuse_updates("approvals_decision")]
