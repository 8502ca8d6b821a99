"""The outside services, as their documentation describes them. Each holds a few pages of data."""

import re
from itertools import count

from tests.sources.loopback import Reply, error, google_page

REPOSITORY = "projects/shop/locations/eu/repositories/models"
MSTR_PROJECT = "A" * 32


class Google:
    def __init__(self, server):
        self.server = server
        self.expired = set()
        server.guard = self._guard

    def expire_session(self):
        self.expired.add("Bearer secret-token-1")

    def _guard(self, request):
        token = request.headers.get("Authorization")
        return error(401, "authError") if not token or token in self.expired else None


def table(*columns, **more):
    return {
        "type": "TABLE",
        "schema": {"fields": [{"name": c, "type": "STRING"} for c in columns]},
    } | more


def view(sql, *columns, **more):
    return table(*columns, type="VIEW", view={"query": sql, "useLegacySql": False} | more)


class BigQuery(Google):
    kind, settings, listing = "bigquery", {}, "/datasets$"
    expected = frozenset({"shop.raw.a", "shop.raw.b", "shop.raw.c", "shop.marts.v", "shop.tmp.t"})

    def __init__(self, server):
        super().__init__(server)
        self.datasets = {
            "shop.raw": {"a": table("x"), "b": table("x"), "c": table("x")},
            "shop.marts": {"v": view("SELECT x FROM raw.a", "x")},
            "shop.tmp": {"t": table("x")},
        }
        self.routines = {}
        self.labels = {}
        self.about = {}
        self.forbidden = set()
        root = "GET /bigquery/v2/projects/([^/]+)/datasets"
        server.route(root, self._datasets)
        projects = [{"id": "shop", "numericId": "4815", "friendlyName": "Shop"}]
        server.route("GET /bigquery/v2/projects", lambda r: google_page(r, "projects", projects))
        server.route(root + "/([^/]+)(?:/(tables|routines)(?:/([^/]+))?)?", self._within)

    def empty(self):
        self.datasets.clear()

    def _datasets(self, request, project):
        names = [name.rsplit(".", 1) for name in self.datasets if name not in self.forbidden]
        if request.query.get("all", "").lower() != "true":
            names = [(p, d) for p, d in names if not d.startswith("_")]
        found = [
            {"datasetReference": {"projectId": p, "datasetId": d}} for p, d in names if p == project
        ]
        return google_page(request, "datasets", found)

    def _within(self, request, project, dataset, kind, name):
        key, place = f"{project}.{dataset}", {"projectId": project, "datasetId": dataset}
        if key in self.forbidden:
            return error(403, "accessDenied")
        if key not in self.datasets:
            return error(404, "notFound")
        if kind is None:
            return {"datasetReference": place, "labels": self.labels.get(key, {})} | self.about.get(
                key, {}
            )
        noun = kind[:-1]
        held = self.datasets[key] if kind == "tables" else self.routines.get(key, {})
        whole = {n: {f"{noun}Reference": place | {f"{noun}Id": n}} | r for n, r in held.items()}
        if name:
            return whole.get(name) or error(404, "notFound")
        listed = (f"{noun}Reference", "type", "creationTime")
        return google_page(
            request, kind, [{k: r[k] for k in listed if k in r} for r in whole.values()]
        )


def target(name, schema="marts"):
    return {"database": "shop", "schema": schema, "name": name}


class Dataform(Google):
    kind, settings, listing = "dataform", {"repository": REPOSITORY}, ":query$"
    expected = frozenset(f"{prefix}shop.marts.{n}" for n in "abc" for prefix in ("", "dataform:"))

    def __init__(self, server):
        super().__init__(server)
        result = f"{REPOSITORY}/compilationResults/released"
        self.releases = [
            {"name": f"{REPOSITORY}/releaseConfigs/prod", "releaseCompilationResult": result}
        ]
        self.runs = []
        self.errors = []
        self.actions = [
            {
                "target": target(name),
                "filePath": f"definitions/{name}.sqlx",
                "relation": {"relationType": "TABLE", "selectQuery": "SELECT 1 AS x"},
            }
            for name in "abc"
        ]
        root = f"GET /v1/{REPOSITORY}"
        server.route(
            f"{root}/releaseConfigs", lambda r: google_page(r, "releaseConfigs", self.releases)
        )
        server.route(f"{root}/releaseConfigs/prod", lambda r: self.releases[0])
        server.route(
            f"{root}/workflowInvocations",
            lambda r: google_page(r, "workflowInvocations", self.runs),
        )
        server.route(
            rf"{root}/compilationResults/\w+", lambda r: {"compilationErrors": self.errors}
        )
        server.route(
            rf"{root}/compilationResults/\w+:query",
            lambda r: google_page(r, "compilationResultActions", self.actions),
        )

    def empty(self):
        self.actions.clear()


def transfer_config(key, query="SELECT 1 AS x", **params):
    return {
        "name": f"projects/4815/locations/eu/transferConfigs/{key}",
        "displayName": "Nightly load",
        "dataSourceId": "scheduled_query",
        "destinationDatasetId": "marts",
        "schedule": "every 24 hours",
        "params": {"query": query, **params},
    }


class ScheduledQueries(Google):
    kind, settings, listing = "scheduled_queries", {"locations": ["eu"]}, "/transferConfigs$"
    expected = frozenset(f"schedule:nightly_load-{h}" for h in ("ca978112", "3e23e816", "2e7d2c03"))

    def __init__(self, server):
        super().__init__(server)
        self.configs = [transfer_config(key) for key in "abc"]
        server.route(
            "GET /v1/projects/shop/locations/eu/transferConfigs",
            lambda r: google_page(r, "transferConfigs", self.configs),
        )
        server.route(
            r"GET /v1/projects/4815/locations/eu/transferConfigs/(\w+)",
            lambda _, key: transfer_config(key) | {"ownerInfo": {"email": f"{key}@shop.example"}},
        )

    def empty(self):
        self.configs.clear()


def subscription(name, **more):
    return {
        "name": f"projects/shop/subscriptions/{name}",
        "topic": "projects/shop/topics/orders",
    } | more


class Services(Google):
    kind, settings, listing = "services", {"regions": ["eu"]}, "/subscriptions$"
    expected = frozenset(
        {"pubsub:shop:topics:orders"}
        | {
            f"{prefix}{n}"
            for n in "abc"
            for prefix in ("pubsub:shop:subscriptions:", "run:shop:eu:")
        }
    )

    def __init__(self, server):
        super().__init__(server)
        self.subscriptions = [subscription(name) for name in "abc"]
        self.services = [
            {
                "name": f"projects/shop/locations/eu/services/{name}",
                "uri": f"https://{name}-opaque.run.example",
                "urls": [f"https://{name}-4815.eu.run.example"],
            }
            for name in "abc"
        ]
        server.route(
            "GET /v1/projects/shop/subscriptions",
            lambda r: google_page(r, "subscriptions", self.subscriptions),
        )
        server.route(
            "GET /v2/projects/shop/locations/eu/services",
            lambda r: google_page(r, "services", self.services),
        )

    def empty(self):
        self.subscriptions.clear()
        self.services.clear()


class MicroStrategy:
    kind, settings, listing = "microstrategy", {"default_dataset": "marts"}, "/api/projects$"
    expected = frozenset(
        f"mstr:{MSTR_PROJECT}:{key}" for key in ("CUBE", "ONCUBE", "GRID", "BOARD", "DOC")
    )

    def __init__(self, server):
        self.server = server
        self.objects = [
            {"id": "CUBE", "name": "Sales cube", "type": 3, "subtype": 776},
            {"id": "ONCUBE", "name": "From the cube", "type": 3, "subtype": 768},
            {
                "id": "GRID",
                "name": "Grid",
                "type": 3,
                "subtype": 768,
                "owner": {"id": "U", "name": "Ada"},
            },
            {"id": "BOARD", "name": "Board", "type": 55, "subtype": 14081, "viewMedia": 0x70000000},
            {"id": "DOC", "name": "Pack", "type": 55, "subtype": 14081, "viewMedia": 0x08000000},
            {"id": "THEME", "name": "Theme", "type": 55, "subtype": 14082},
        ]
        self.uses = {("ONCUBE", "3"): self.objects[:1]}
        self.datasets = {"BOARD": ["CUBE"], "DOC": ["GRID"]}
        self.sql = {
            "CUBE": "select\ta11.x  x\nfrom\torders\ta11",
            "GRID": "select a11.y y from orders a11",
        }
        self.sessions = set()
        self._numbers = count(1)
        self._calls_left = None
        self._found = []
        server.guard = self._guard
        for pattern, handler in {
            "POST /api/auth/login": self._log_in,
            "POST /api/auth/logout": self._log_out,
            "GET /api/projects": lambda _: [{"id": MSTR_PROJECT, "name": "Shop"}],
            "GET /api/searches/results": self._list,
            "POST /api/metadataSearches/results": self._search,
            "GET /api/metadataSearches/results": lambda r: self._page(r, self._found),
            r"GET /api/(?:v2/dossiers|documents)/(\w+)/definition": self._definition,
            r"POST /api/v2/reports/(\w+)/instances": self._instance,
            r"GET /api/v2/(?:cubes|reports)/(\w+)(?:/instances/1)?/sqlView": self._sql_view,
        }.items():
            server.route(pattern, handler)

    def empty(self):
        self.objects.clear()

    def expire_session(self):
        self._calls_left = 4

    def _guard(self, request):
        if request.path.endswith("/login"):
            return None
        if self._calls_left is not None:
            self._calls_left -= 1
            if self._calls_left == 0:
                self.sessions.clear()
        token = request.headers.get("X-MSTR-AuthToken")
        if token not in self.sessions or request.headers.get("Cookie") != f"JSESSIONID={token}":
            return Reply(401, {"code": "ERR009"})
        scoped = not request.path.endswith(("/projects", "/logout"))
        return (
            Reply(400) if scoped and request.headers["X-MSTR-ProjectID"] != MSTR_PROJECT else None
        )

    def _log_in(self, request):
        if request.json.get("password") != "secret-microstrategy_password":
            return Reply(401, {"code": "ERR003", "message": str(request.json)})
        self.sessions.add(token := f"secret-{next(self._numbers)}")
        return Reply(
            204, None, {"X-MSTR-AuthToken": token, "Set-Cookie": f"JSESSIONID={token}; Path=/"}
        )

    def _log_out(self, request):
        self.sessions.remove(request.headers["X-MSTR-AuthToken"])
        return Reply(204)

    def _page(self, request, items):
        return items[int(request.query["offset"]) :][:2]

    def _list(self, request):
        found = [item for item in self.objects if item["type"] == int(request.query["type"])]
        return {"totalItems": len(found), "result": self._page(request, found)}

    def _search(self, request):
        key = request.query["usedByObject"].partition(";")[0]
        self._found = self.uses.get((key, request.query["type"]), [])
        return {"id": "search", "totalItems": len(self._found)}

    def _definition(self, _, key):
        return {"datasets": [{"id": other, "name": other} for other in self.datasets[key]]}

    def _instance(self, request, key):
        return {"instanceId": "1", "status": 1 if key in self.sql else 2}

    def _sql_view(self, _, key):
        return {"sqlStatement": self.sql[key]}


def looker_query(*fields, **more):
    return {"model": "shop", "view": "orders", "fields": fields} | more


class Looker:
    kind, settings, listing = "looker", {}, "/dashboards/search$"
    expected = frozenset({*(f"looker:dashboard:{n}" for n in "123"), "looker:look:7"})

    def __init__(self, server):
        self.server = server
        row = {"updated_at": "2026-01-02T09:00:00.000+00:00", "user_name": "Ada"}
        self.dashboards = {n: row | {"id": n, "title": f"Board {n}"} for n in "123"}
        self.looks = {
            "7": row | {"id": "7", "title": "Cities", "query": looker_query("buyers.city")}
        }
        self.queries = {}
        self.tokens = []
        self._calls_left = None
        server.guard = self._guard
        for pattern, handler in {
            "POST /api/4.0/login": self._log_in,
            r"GET /api/4.0/(dashboards|looks)/(\d+)": lambda _, kind, key: getattr(self, kind)[key],
            "GET /api/4.0/(dashboards|looks)/search": self._search,
            r"GET /api/4.0/(?:merge_)?queries/(\w+)": lambda _, key: self.queries[key],
        }.items():
            server.route(pattern, handler)

    def empty(self):
        self.dashboards.clear()
        self.looks.clear()

    def expire_session(self):
        self._calls_left = 3

    def _guard(self, request):
        if request.path.endswith("/login"):
            return None
        if self._calls_left is not None:
            self._calls_left -= 1
            if self._calls_left == 0:
                self.tokens.append("secret-of-another")
        return (
            None if request.headers["Authorization"] == f"Bearer {self.tokens[-1]}" else Reply(401)
        )

    def _log_in(self, request):
        if request.json.get("client_secret") != "secret-looker_client_secret":
            return Reply(404, {"message": "Not found"})
        self.tokens.append(f"secret-{len(self.tokens)}")
        return {"access_token": self.tokens[-1], "token_type": "Bearer", "expires_in": 3600}

    def _search(self, request, kind):
        rows = list(getattr(self, kind).values())[int(request.query["offset"]) :][:2]
        return [{key: row.get(key) for key in request.query["fields"].split(",")} for row in rows]


class Castor:
    kind, settings, listing = "castor", {}, "POST"
    expected = frozenset({"castor:a", "castor:b", "castor:c"})

    def __init__(self, server):
        self.server = server
        schema = {"name": "marts", "database": {"name": "shop"}}
        self.rows = {
            "getLineages": [{"id": n, "parentTableId": n, "childDashboardId": n} for n in "abc"],
            "getTables": [{"id": n, "name": n, "schema": schema} for n in "abc"],
            "getDashboards": [{"id": n, "name": n, "type": "DASHBOARD"} for n in "abc"],
        }
        self._token = "Token secret-castor_token"
        server.route("POST /", self._query)

    def empty(self):
        self.rows["getLineages"].clear()

    def expire_session(self):
        self._token = None

    def _query(self, request):
        if request.headers["Authorization"] != self._token:
            return Reply(401, {"message": request.headers["Authorization"]})
        name, variables = request.query["op"], request.json["variables"]
        inline = re.search(r"pagination: \{nbPerPage: \d+, page: (\d+)\}", request.json["query"])
        if not inline:
            return Reply(400, {"errors": [{"message": 'Unknown type "Pagination".'}]})
        wanted = variables["scope"].get("ids")
        rows = [row for row in self.rows[name] if wanted is None or row["id"] in wanted]
        page = rows[2 * int(inline[1]) :][:2]
        return {"data": {name: {"totalCount": len(rows), "data": page}}}
