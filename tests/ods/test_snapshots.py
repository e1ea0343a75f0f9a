from copy import copy

import pytest
from moto import mock_aws
from moto.core.models import botocore_stubber

from campussync.core import aws
from campussync.core.calls import Call
from campussync.core.errors import BadInput
from campussync.flows.ods import health
from campussync.flows.ods.snapshots.rds import at_host


def answered_by_moto(service):
    """moto knows a service by its address in AWS, so it is shown that one. The client's own stays on loopback."""

    def answer(event_name, request, **_):
        shown = copy(request)
        shown.url = f"https://{service}.us-east-1.amazonaws.com/"
        return botocore_stubber(event_name, shown)

    aws.client(service).meta.events.register("before-send", answer)
    return aws.client(service)


@pytest.fixture
def rds(site):
    with mock_aws():
        aws.client.cache_clear()
        ec2, client = answered_by_moto("ec2"), answered_by_moto("rds")
        vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.1.0/24")["Subnet"]["SubnetId"]
        group = ec2.create_security_group(GroupName="ods", Description="ods", VpcId=vpc)["GroupId"]
        client.create_db_subnet_group(DBSubnetGroupName="private", DBSubnetGroupDescription="-", SubnetIds=[subnet])
        login = {"MasterUsername": "admin", "MasterUserPassword": "not-a-secret"}
        common = {"DBSubnetGroupName": "private", "VpcSecurityGroupIds": [group], **login}
        size = {"DBInstanceClass": "db.r6g.large"}
        client.create_db_instance(DBInstanceIdentifier="ods", Engine="postgres", AllocatedStorage=20, **size, **common)
        client.create_db_cluster(
            DBClusterIdentifier="aurora", Engine="aurora-postgresql", EngineVersion="16.4", **common
        )
        client.create_db_instance(
            DBInstanceIdentifier="a1", DBClusterIdentifier="aurora", Engine="aurora-postgresql", **size
        )
        yield client
    aws.client.cache_clear()


def test_instance_snapshots_expire_but_other_peoples_never_do(site, rds):
    site.configure(tables=["s.t"], snapshots={"rds_instance": "ods", "keep": 2})
    rds.create_db_snapshot(DBInstanceIdentifier="ods", DBSnapshotIdentifier="ods-snapshot-20200101-000000-abcd")
    site.ok("snapshot")
    [first] = site.call("snapshots")
    rds.copy_db_snapshot(SourceDBSnapshotIdentifier=first["name"], TargetDBSnapshotIdentifier="audit", CopyTags=True)
    assert [site.ok("snapshot").counts["expired"] for _ in range(2)] == [0, 1]
    left = {each["DBSnapshotIdentifier"] for each in rds.describe_db_snapshots(SnapshotType="manual")["DBSnapshots"]}
    assert len(left) == 4
    assert first["name"] not in left

    with pytest.raises(BadInput, match="never replaces"):
        site.open("restore", to="ods")
    overtaken = site.open("restore", to="ods-again")
    site.ok("restore", to="ods-again")
    assert "never replaces" in site.finish(overtaken, "restore").errorMessage
    original, restored = (
        rds.describe_db_instances(DBInstanceIdentifier=n)["DBInstances"][0] for n in ("ods", "ods-again")
    )
    for setting in ("DBSubnetGroup", "VpcSecurityGroups", "DBInstanceClass"):
        assert restored[setting] == original[setting]


def test_a_restored_cluster_gets_an_instance(site, rds):
    site.configure(tables=["s.t"], snapshots={"aurora_cluster": "aurora", "keep": 1})
    assert [site.ok("snapshot").counts["expired"] for _ in range(2)] == [0, 1]
    asked = []
    rds.meta.events.register(
        "before-parameter-build.rds.RestoreDBClusterFromSnapshot", lambda params, **_: asked.append(params)
    )
    site.ok("restore", to="again")
    assert [each["EngineVersion"] for each in asked] == ["16.4"]
    [instance] = rds.describe_db_instances(DBInstanceIdentifier="again-1")["DBInstances"]
    assert (instance["DBClusterIdentifier"], instance["DBInstanceClass"]) == ("again", "db.r6g.large")


def test_a_restored_ods_is_behind_until_it_is_adopted(banner, cluster):
    banner.configure(snapshots={"keep": 1})
    name = banner.ods.info.dbname
    cluster.sql("postgres", f'CREATE DATABASE "{name}-snapshot-mine"')
    assert [banner.ok("snapshot").counts["expired"] for _ in range(2)] == [0, 1]
    assert len(cluster.sql("postgres", f"SELECT FROM pg_database WHERE datname LIKE '{name}-snapshot-%'")) == 2
    banner.banner.execute("DELETE FROM saturn.sfrstcr WHERE sfrstcr_pidm = 1")
    banner.ok("refresh")
    with pytest.raises(BadInput, match="never replaces"):
        banner.open("restore", to=name)
    overtaken = banner.open("restore", to=f"{name}_again")
    banner.ok("restore", to=f"{name}_again")
    assert "never replaces" in banner.finish(overtaken, "restore").errorMessage

    banner.configure(target=cluster.home.database_url(f"{name}_again"))
    assert "ods adopt" in banner.run("refresh").errorMessage
    assert len(banner.rows("saturn.sfrstcr", banner.another("target"))) == 150
    banner.ok("adopt")
    counts = banner.ok("verify").counts
    assert (counts["different"], counts.get("skipped")) == (0, None)


def test_the_database_is_found_by_its_host_and_only_by_its_own(rds):
    def found(host):
        store = at_host(host)
        return store and (type(store).__name__, store.database)

    address = {
        each["DBInstanceIdentifier"]: each["Endpoint"]["Address"] for each in rds.describe_db_instances()["DBInstances"]
    }
    assert found(address["ods"].upper()) == ("RdsInstance", "ods")
    assert (
        found(address["a1"])
        == found(rds.describe_db_clusters()["DBClusters"][0]["Endpoint"])
        == ("AuroraCluster", "aurora")
    )
    assert found("ods.elsewhere.us-east-1.rds.amazonaws.com") is found("ods.example.edu") is None


def test_health_says_so_when_no_snapshot_can_be_taken(site, monkeypatch):
    monkeypatch.setenv("CAMPUSSYNC_LOCAL", "false")
    for role in ("source", "target"):
        monkeypatch.setenv(role.upper(), site.settings[role])
    site.configure(tables=["s.t"], source="env:SOURCE", target="env:TARGET")
    assert "No snapshots of the ODS are being taken" in str(health.waiting(Call(site.ledger, "status", "test")))
    assert "No snapshots of the ODS are being taken" in site.run("snapshot").errorMessage
    site.configure(snapshots={"schedule": "off"})
    assert "snapshots" not in str(health.waiting(Call(site.ledger, "status", "test")))


def test_a_long_name_is_cut_to_one_that_rds_allows(site, rds):
    name = "a" * 27 + "-reporting"
    rds.modify_db_instance(DBInstanceIdentifier="ods", NewDBInstanceIdentifier=name, ApplyImmediately=True)
    site.configure(tables=["s.t"], snapshots={"rds_instance": name})
    site.ok("snapshot")
    assert site.call("snapshots")[0]["name"].startswith("a" * 27 + "-snapshot-")
