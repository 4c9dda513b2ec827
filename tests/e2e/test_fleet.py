"""The alert rules, the dashboard, the unit and the DaemonSet under packaging/."""

import json
import re
import subprocess

import go_builds
import pytest
import yaml
from c_targets import output_of, start_demo, wait_until
from harness import FIBERPROF, ROOT, TOOLCHAINS, missing, need
from namespaces import Namespace
from servers import Prometheus

PACKAGING = ROOT / "packaging"
UNIT = PACKAGING / "systemd" / "fiberprof.service"
DAEMON_SET = PACKAGING / "kubernetes" / "daemonset.yaml"
DASHBOARD = json.loads((PACKAGING / "grafana" / "fiberprof.json").read_text())
ALERTS = yaml.safe_load((PACKAGING / "prometheus" / "alerts.yml").read_text())
RULES = [rule for group in ALERTS["groups"] for rule in group["rules"]]


def unit_capabilities(key):
    return set(re.findall(r"CAP_(\w+)", " ".join(re.findall(f"^{key}=.*", UNIT.read_text(), re.M))))


def daemon_container():
    _, daemon_set = yaml.safe_load_all(DAEMON_SET.read_text())
    (container,) = daemon_set["spec"]["template"]["spec"]["containers"]
    return container


def test_promtool_passes_the_rules_and_each_has_a_test():
    folder = PACKAGING / "prometheus"
    output_of("promtool", "check", "config", "--lint-fatal", "prometheus.yml", cwd=folder)
    output_of("promtool", "test", "rules", "alerts_test.yml", cwd=folder)

    tests = yaml.safe_load((folder / "alerts_test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", [])]
    fired = {case["alertname"] for case in cases if case["exp_alerts"]}
    assert fired == {rule["alert"] for rule in RULES}


def dashboard_queries():
    """With the variables as Grafana fills them in for "All"."""
    variables = {each["name"]: each.get("allValue") for each in DASHBOARD["templating"]["list"]}

    def fill(query):
        return re.sub(r"\$(\w+)", lambda m: {**variables, "__rate_interval": "1m"}[m[1]], query)

    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            yield fill(target["expr"]), re.findall(r"{{(\w+)}}", target["legendFormat"])
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            yield fill(selector), [label]


def test_the_dashboard_and_the_rules_fit_what_is_exported(start, children, load, serve, tmp_path):
    demo = start_demo(start, "--workers", 1, "--duration", 0, "--group", "b:2:100:block=60000")
    go = load(go_builds.build(), "collect")
    daemon = serve([demo.pid, go.pid], "-p", start("sleep", 600).pid, "--mode", "exact")
    children.append(prometheus := Prometheus(daemon, tmp_path))
    demo.tell()
    go.run()
    (blocking,) = (rule["expr"] for rule in RULES if rule["alert"] == "FiberprofBlockingInFiber")
    wait_until(lambda: prometheus.series(blocking))
    wait_until(lambda: prometheus.series("rate(fiberprof_slices_total{group='b'}[1m]) > 0"))
    wait_until(lambda: prometheus.series("rate(fiberprof_gc_pauses_total[1m])"))
    wait_until(lambda: prometheus.series("fiberprof_target_refused"))

    exported = {labels["__name__"] for labels, _ in prometheus.series("{job='fiberprof'}")}
    queries = [query for query, _ in dashboard_queries()] + [rule["expr"] for rule in RULES]
    assert set(re.findall(r"fiberprof_\w+", " ".join(queries))) <= exported
    for query, legend in dashboard_queries():
        # In exact mode, the panel of estimates is rightly empty.
        found = prometheus.series(query.removesuffix(" > 0"))
        assert any(set(legend) <= set(labels) for labels, _ in found), query

    kinds = {labels["kind"] for labels, _ in daemon.scrape().select("finding_seconds_total")}
    assert set(re.findall(r'kind="(\w+)"', " ".join(rule["expr"] for rule in RULES))) == kinds
    ((labels, _),) = prometheus.series(blocking)
    assert set(re.findall(r"\$labels\.(\w+)", str(RULES))) <= set(labels)
    assert (labels["subject"], labels["pid"]) == ("b", str(demo.pid))


def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("ExecStart=fiberprof", f"ExecStart={FIBERPROF}"))
    command = [need("systemd-analyze"), "verify", "--man=no", "--recursive-errors=no", unit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0
    assert UNIT.name not in done.stderr
    output_of("systemd-analyze", "security", "--offline=true", "--threshold=30", unit)


def test_the_units_capabilities_are_enough_and_the_daemon_set_has_the_same(start, serve, public):
    capabilities = unit_capabilities("AmbientCapabilities")
    assert unit_capabilities("CapabilityBoundingSet") == capabilities
    assert set(daemon_container()["securityContext"]["capabilities"]["add"]) == capabilities

    kept = ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])
    flags = [f"--{each}={kept}" for each in ("bounding-set", "inh-caps", "ambient-caps")]
    user = ["--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]
    demo = start_demo(start, "--workers", 1, "--duration", 0, "--group", "w:1:1000:sleep=9000")
    daemon = serve([demo.pid], program=[need("setpriv"), *user, *flags, public / FIBERPROF.name])
    demo.tell()
    daemon.scrape_until(lambda scrape: scrape.sum("probe_hits_total"))
    status, stacks = daemon.get(f"/debug/pprof/profile?pid={demo.pid}&seconds=1&format=folded")
    assert status == 200
    assert b"member_main" in stacks


def test_the_daemon_set_fits_the_schema_of_the_oldest_kubernetes():
    validate = next(TOOLCHAINS.glob("kubernetes-validate-*/bin/kubernetes-validate"), None)
    said = output_of(validate or missing("kubernetes-validate"), "--strict", "-k1.30", DAEMON_SET)
    assert said.count(" passed ") == 2


@pytest.mark.parametrize("has_ipv6", [True, False])
def test_the_daemon_set_answers_on_ipv4_and_ipv6(start, puppet, tmp_path, has_ipv6):
    """In a network namespace that has only loopback, and whose IPv6 sockets leave IPv4 out."""
    container = daemon_container()
    (listen,) = (arg for arg in container["args"] if arg.startswith("--listen"))
    (tmp_path / "token").write_text("0123456789abcdef")
    script = 'busybox ip link set lo up; echo 1 >/proc/sys/net/ipv6/bindv6only; exec "$@"'
    command = [need("unshare"), "--net", "sh", "-ec", script, "sh"]
    if not has_ipv6:
        command += [need("strace"), "-Dqq", "-esocket", "-einject=socket:error=EAFNOSUPPORT:when=1"]
    command += [FIBERPROF, "serve", listen]
    daemon = start(*command, "-p", puppet.pid, "--runtime=usdt", "--token-file", tmp_path / "token")
    while "listening" not in (line := daemon.line(daemon.process.stderr)):
        assert line

    for host in ("127.0.0.1", "[::1]") if has_ipv6 else ("127.0.0.1",):
        url = f"http://{host}:{container['ports'][0]['containerPort']}/healthz"
        wget = ["busybox", "wget", "-qO-", "-Yoff", url]
        assert output_of("nsenter", f"--target={daemon.pid}", "--net", *wget) == "ok\n"


def test_the_daemon_set_has_the_memory_that_a_hostile_target_may_cost():
    safety = (ROOT / "docs/operating/safety.md").read_text()
    promised = re.search(r"of CPU and ([\d.]+) GB", safety)[1]
    limit = daemon_container()["resources"]["limits"]["memory"]
    assert float(limit.removesuffix("Gi")) > float(promised)


def test_the_daemon_sets_arguments_and_probes_work(start, serve, tmp_path):
    container = daemon_container()
    command, name, _, token = container["args"]
    assert command == "serve"
    (tmp_path / "token").write_text(secret := "0123456789abcdef")
    namespace = Namespace(start, serve, tmp_path)
    pid = namespace.start(name.removeprefix("--name="))
    daemon = namespace.serve(
        name, token.replace(container["volumeMounts"][0]["mountPath"], str(tmp_path))
    )
    daemon.wait_for(rf"attached to .* \(pid {pid}\)")

    # The kubelet and Prometheus call a pod by its address.
    host = {"Host": "192.0.2.7:9747"}
    for probe in ("readinessProbe", "livenessProbe"):
        assert daemon.get(container[probe]["httpGet"]["path"], host)[0] == 200
    assert daemon.get("/metrics", host)[0] == 401
    assert daemon.get("/metrics", {**host, "Authorization": f"Bearer {secret}"})[0] == 200
