from django.db import migrations

from runs.log.immutable import refuse_updates


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_initial")]
    operations = [refuse_updates("runs_event")]
