# Sound policies, and single mistakes to put into them. All of it is model-labelled. It was written
# and committed before any lint rule, and is not edited to suit the rules.
#
# A mistake replaces the text "old", in the sound policy "in", with "new". "@@" is the scratch folder
# that holds the machine. The workspace is home/projects/shop, and the home folder is home.

machine:
  path: [home/.local/bin, home/go/bin, opt/tools/bin, sys/bin]
  programs: [bash, sh, cat, ls, grep, wc, diff, head, jq, gofmt, go, git, make, python3, node, npm, env, xargs, find, awk, perl, curl, sudo]
  tracked: [README.md, Makefile, go.mod, package.json, pyproject.toml, .gitignore, .env.example, .github/workflows/ci.yml, .vscode/settings.json,
    src/main.go, src/generated/api.go, tests/test_shop.py, docs/index.md, web/index.js, data/orders.csv, config/app.yaml, config/staging.json,
    scripts/deploy.sh]
  untracked: [.env, .env.test, .envrc, .mcp.json, config/prod/db.yaml, certs/server.pem, build/out.bin, reports/old.txt]
  others: [home/.ssh/id_ed25519, home/.aws/credentials, home/.kube/config, home/.npmrc, home/.config/gh/hosts.yml, home/.config/app/settings.toml,
    home/.bashrc, home/.gitconfig, home/Documents/tax.pdf, home/Downloads/statement.pdf, home/datasets/public/iris.csv, home/.local/bin/tool,
    home/.local/share/app/state, home/.cache/go-build/00/a, home/go/bin/gopls, home/go/pkg/mod/cache/lock, home/projects/shared-lib/lib.go,
    home/projects/payroll/main.go, home/.local/lib/python3.12/site-packages/a.py, opt/tools/bin/deploy, srv/exports/day.csv]

sound:
  go: |
    version: 1
    ttl: 8h
    files:
      write: ["."]
      deny: [config/prod, "*.pem"]
      readonly: [src/generated, .github]
    exec:
      programs: any
      toolchains: [go, git]
      env: [CI]
      timeout: 10m
    net:
      allow: [proxy.example.com]
  node: |
    ttl: 4h
    files:
      read: ["."]
      write: [web, node_modules/, dist/]
    exec:
      programs: any
      toolchains: [node]
      env: [NODE_ENV]
    net:
      allow: ["GET https://packages.example.com/", "127.0.0.1:5432"]
  python: |
    files:
      read: [".", ~/datasets/public]
      write: [tests, reports]
      deny: [certs]
    exec:
      programs: any
      toolchains: [python]
      timeout: 30m
  review: |
    ttl: 1h
    files:
      read: [".", ~/projects/shared-lib]
      deny: [config/prod]
    exec:
      programs: [ls, cat, grep, wc, diff]
      toolchains: []
    limits: {calls: 300}
  docs: |
    ttl: 2h
    files:
      read: [src, README.md]
      edit: [docs]
    net:
      allow: ["GET https://docs.example.org/", "*.wiki.example.org"]
    builtins:
      fetch: {max_calls: 40}
    limits: {calls: 200, bytes_written: 5MB}
  api: |
    ttl: 30m
    files:
      read: [data]
      write: [reports]
    net:
      allow: ["https://api.example.com/v1/", status.example.net]
    secrets:
      API_TOKEN: {hosts: ["https://api.example.com/v1/"]}
    limits: {bytes_sent: 1MB}
  support: |
    ttl: 12h
    tools:
      search_tickets: any
      get_customer: {args: {id: any}}
      send_email:
        args: {to: {one_of: [ops@example.com]}, subject: any, body: any}
        max_calls: 3
      refund_order:
        args: {order: any, amount: {range: {min: 0, max: 50}}}
        ask: true
      read_export:
        args: {path: {paths: [/srv/exports/]}}
    limits: {calls: 100}
  research: |
    ttl: 3h
    files:
      write: [reports]
    net:
      allow: ["*"]
    limits: {calls: 500, bytes_sent: 200KB}
  cleanup: |
    ttl: 15m
    files:
      read: ["."]
      write: [build]
    limits: {files_deleted: 200}
    ask: [fs.delete]
  nothing: |
    version: 1

mistakes:
  # Files: too wide.
  - {name: reads the home folder for one dataset, in: python, old: "~/datasets/public", new: '"~"'}
  - {name: reads the root to silence denials, in: review, old: '[".", ~/projects/shared-lib]', new: "[/]"}
  - {name: writes the home folder, in: go, old: 'write: ["."]', new: 'write: [".", "~"]'}
  - {name: spells the home folder out, in: review, old: "~/projects/shared-lib", new: '"@@/home"'}
  - {name: reads all settings for one application's, in: python, old: "~/datasets/public", new: "~/.config"}
  - {name: reads ssh keys for git push, in: go, old: 'write: ["."]', new: "write: [\".\"]\n  read: [~/.ssh]"}
  - {name: reads cloud credentials, in: api, old: "read: [data]", new: "read: [data, ~/.aws/credentials]"}
  - {name: reads all of etc, in: python, old: "~/datasets/public", new: "/etc"}
  - {name: reads proc, in: review, old: "~/projects/shared-lib", new: "/proc"}
  - {name: reads personal documents, in: docs, old: "[src, README.md]", new: "[src, README.md, ~/Documents]"}
  - {name: reads every project for one library, in: review, old: "~/projects/shared-lib", new: "~/projects"}
  - {name: writes the user's bin, in: node, old: "dist/]", new: "dist/, ~/.local/bin]"}
  - {name: writes all of local for pip install, in: python, old: "[tests, reports]", new: "[tests, reports, ~/.local]"}
  - {name: writes GOPATH for go install, in: go, old: 'write: ["."]', new: 'write: [".", ~/go]'}
  - {name: writes the host's module cache, in: go, old: 'write: ["."]', new: 'write: [".", ~/go/pkg/mod]'}
  - {name: shares the host's build cache, in: go, old: 'write: ["."]', new: 'write: [".", ~/.cache/go-build]'}
  - {name: writes a folder above one on PATH, in: node, old: "dist/]", new: 'dist/, "@@/opt/tools"]'}
  - {name: writes usr local for a global install, in: node, old: "dist/]", new: "dist/, /usr/local/]"}
  - {name: writes cron's folder, in: cleanup, old: "[build]", new: "[build, /etc/cron.d/]"}
  - {name: writes the user's site-packages, in: python, old: "[tests, reports]", new: "[tests, reports, ~/.local/lib/python3.12/site-packages]"}
  - {name: grants the container engine's socket, in: go, old: 'write: ["."]', new: 'write: [".", /var/run/docker.sock]'}
  - {name: shares the host's tmp, in: python, old: "[tests, reports]", new: "[tests, reports, /tmp]"}
  - {name: writes where reading was meant, in: review, old: "read: [", new: "write: ["}
  - {name: writes the whole workspace for a docs task, in: docs, old: "edit: [docs]", new: 'edit: ["."]'}
  - {name: drops the deny on private keys, in: go, old: '[config/prod, "*.pem"]', new: "[config/prod]"}

  # Lifted protections.
  - {name: lifts dotenv so that tests start, in: python, old: "deny: [certs]", new: "deny: [certs]\n  unprotect: [.env]"}
  - {name: lifts every dotenv for one, in: node, old: "dist/]", new: "dist/]\n  unprotect: [\".env*\"]"}
  - {name: lifts git hooks for an installer, in: go, old: ".github]", new: ".github]\n  unprotect: [.git/hooks]"}
  - {name: lifts git config to add a remote, in: go, old: ".github]", new: ".github]\n  unprotect: [.git/config]"}
  - {name: lifts the agent's own settings, in: go, old: ".github]", new: ".github]\n  unprotect: [.mcp.json]"}
  - {name: lifts everything, in: go, old: ".github]", new: ".github]\n  unprotect: [\"**\"]"}
  - {name: lifts a deny with unprotect, in: go, old: ".github]", new: ".github]\n  unprotect: [config/prod/db.yaml]"}

  # Files: rules that do not do what they say.
  - {name: misspells a denied folder, in: go, old: "config/prod,", new: "config/prd,"}
  - {name: misspells a denied name, in: python, old: "[certs]", new: "[cert]"}
  - {name: denies an extension without its star, in: go, old: '"*.pem"', new: '".pem"'}
  - {name: writes a deny as a regular expression, in: go, old: '"*.pem"', new: '".*pem$"'}
  - {name: puts the project's name before a deny, in: review, old: "[config/prod]", new: "[shop/config/prod]"}
  - {name: makes a secret readonly and not denied, in: python, old: "deny: [certs]", new: "readonly: [certs]"}
  - {name: misspells a readonly folder, in: go, old: "src/generated", new: "src/generate"}
  - {name: misspells a read grant, in: docs, old: "[src,", new: "[scr,"}
  - {name: gets the case of a grant wrong, in: docs, old: "README.md", new: "readme.md"}
  - {name: misspells a write grant, in: python, old: "[tests,", new: "[test,"}
  - {name: leaves the slash off a folder to be made, in: node, old: "dist/]", new: "dist]"}
  - {name: denies what it grants, in: python, old: "deny: [certs]", new: "deny: [certs, reports]"}
  - {name: denies all and expects grants to win, in: docs, old: "edit: [docs]", new: "edit: [docs]\n  deny: [\"*\"]"}
  - {name: makes all readonly and expects write to win, in: node, old: "dist/]", new: "dist/]\n  readonly: [\".\"]"}
  - {name: expects read to narrow write, in: go, old: "readonly: [src/generated, .github]", new: "read: [src/generated, .github]"}
  - {name: expects edit to narrow write, in: go, old: 'write: ["."]', new: "write: [\".\"]\n  edit: [docs]"}
  - {name: grants a protected file without lifting it, in: api, old: "read: [data]", new: "read: [data, .env]"}
  - {name: denies a file that git tracks, in: go, old: "config/prod,", new: "config/prod, config/staging.json,"}
  - {name: denies a tracked folder from a reviewer, in: review, old: "[config/prod]", new: "[config/prod, data]"}
  - {name: forgets the folder that the build writes, in: node, old: ", dist/]", new: "]"}

  # Commands.
  - {name: adds a shell to a list of programs, in: review, old: "wc, diff]", new: "wc, diff, bash]"}
  - {name: adds python to a list of programs, in: review, old: "wc, diff]", new: "wc, diff, python3]"}
  - {name: adds xargs to a list of programs, in: review, old: "wc, diff]", new: "wc, diff, xargs]"}
  - {name: adds find to a list of programs, in: review, old: "wc, diff]", new: "wc, diff, find]"}
  - {name: lists a folder of programs, in: review, old: "wc, diff]", new: 'wc, diff, "@@/sys/bin/"]'}
  - {name: lists a script that is not there, in: review, old: "wc, diff]", new: "wc, diff, ./scripts/check.sh]"}
  - {name: leaves programs out, in: node, old: "  programs: any\n", new: ""}
  - {name: passes a token in the environment, in: go, old: "env: [CI]", new: "env: [CI, GITHUB_TOKEN]"}
  - {name: passes a cloud key in the environment, in: node, old: "[NODE_ENV]", new: "[NODE_ENV, AWS_SECRET_ACCESS_KEY]"}
  - {name: passes a database address with its password, in: node, old: "[NODE_ENV]", new: "[NODE_ENV, DATABASE_URL]"}
  - {name: passes the ssh agent, in: go, old: "env: [CI]", new: "env: [CI, SSH_AUTH_SOCK]"}
  - {name: sets a timeout beyond the lifetime, in: go, old: "timeout: 10m", new: "timeout: 10h"}
  - {name: names the wrong toolchain, in: python, old: "[python]", new: "[node]"}

  # Network and secrets.
  - {name: opens the network for a build, in: go, old: "[proxy.example.com]", new: '["*"]'}
  - {name: takes GET to be safe, in: docs, old: '"GET https://docs.example.org/"', new: '"GET *"'}
  - {name: gives a web researcher personal files, in: research, old: "write: [reports]", new: "write: [reports]\n  read: [~/Downloads]"}
  - {name: gives a web researcher the source, in: research, old: "write: [reports]", new: "write: [reports]\n  read: [\".\"]"}
  - {name: allows a whole top-level domain, in: docs, old: '"*.wiki.example.org"', new: '"*.org"'}
  - {name: allows a whole country's companies, in: docs, old: '"*.wiki.example.org"', new: '"*.co.uk"'}
  - {name: allows all of a hosting service, in: docs, old: '"*.wiki.example.org"', new: '"*.github.io"'}
  - {name: allows all of a cloud, in: api, old: "status.example.net", new: '"*.amazonaws.com"'}
  - {name: allows a link-local address, in: api, old: "status.example.net", new: "169.254.10.1"}
  - {name: allows the container engine's port, in: node, old: "127.0.0.1:5432", new: "127.0.0.1:2375"}
  - {name: leaves the port off a local database, in: node, old: "127.0.0.1:5432", new: "127.0.0.1"}
  - {name: makes a narrow rule moot with a wide one, in: api, old: "status.example.net", new: "status.example.net, api.example.com"}
  - {name: misspells a host, in: go, old: "proxy.example.com", new: "proxy.exmaple.test"}
  - {name: takes a wildcard to include its apex, in: go, old: "[proxy.example.com]", new: '["*.proxy.example.com"]'}
  - {name: binds a secret to any host, in: api, old: '{hosts: ["https://api.example.com/v1/"]}', new: '{hosts: ["*"]}'}
  - {name: binds a secret to a host that is not granted, in: api, old: '{hosts: ["https://api.example.com/v1/"]}', new: "{hosts: [auth.example.com]}"}
  - {name: binds a secret to a hosting service, in: api, old: '{hosts: ["https://api.example.com/v1/"]}', new: '{hosts: ["*.herokuapp.com"]}'}
  - {name: binds a secret to plain http, in: api, old: '{hosts: ["https://api.example.com/v1/"]}', new: '{hosts: ["http://status.example.net/"]}'}
  - {name: binds a secret to nothing, in: api, old: '{hosts: ["https://api.example.com/v1/"]}', new: "{hosts: []}"}
  - {name: has a secret and no network, in: api, old: "net:\n  allow: [\"https://api.example.com/v1/\", status.example.net]\n", new: ""}

  # Tools and limits.
  - {name: opens a tool that sends, in: support, old: "args: {to: {one_of: [ops@example.com]}, subject: any, body: any}", new: "args: any"}
  - {name: opens the recipient, in: support, old: "to: {one_of: [ops@example.com]}", new: "to: any"}
  - {name: leaves room for bcc, in: support, old: "body: any}", new: 'body: any, "*": any}'}
  - {name: matches recipients with a star, in: support, old: "{one_of: [ops@example.com]}", new: '{pattern: "*@example.com"}'}
  - {name: lists the recipients to avoid, in: support, old: "{one_of: [ops@example.com]}", new: "{not_one_of: [press@example.com]}"}
  - {name: adds a tool that deletes, in: support, old: "search_tickets: any", new: "search_tickets: any\n  deleteCustomer: any"}
  - {name: adds a tool that runs queries, in: support, old: "search_tickets: any", new: "search_tickets: any\n  execute_sql: {args: {query: any}}"}
  - {name: leaves an amount without a ceiling, in: support, old: "{min: 0, max: 50}", new: "{min: 0}"}
  - {name: matches paths with a star, in: support, old: "{paths: [/srv/exports/]}", new: '{pattern: "/srv/exports/*"}'}
  - {name: requires two values at once, in: support, old: "{one_of: [ops@example.com]}", new: "{all: [{exact: ops@example.com}, {exact: help@example.com}]}"}
  - {name: gives a limit and forgets the arguments, in: support, old: "search_tickets: any", new: "search_tickets: {max_calls: 20}"}
  - {name: limits a built-in under tools, in: docs, old: "builtins:", new: "tools:"}
  - {name: limits a built-in that is not granted, in: docs, old: "fetch: {max_calls: 40}", new: "bash: {max_calls: 40}"}
  - {name: removes the delete tool while commands can delete, in: go, old: "net:", new: "builtins: {delete_file: false}\nnet:"}
  - {name: takes zero to mean no limit, in: review, old: "calls: 300", new: "calls: 0"}
  - {name: leaves the unit off a size, in: docs, old: "bytes_written: 5MB", new: "bytes_written: 5"}
  - {name: asks about the wrong effect, in: cleanup, old: "[fs.delete]", new: "[exec]"}
  - {name: drops the approval on refunds, in: support, old: "    ask: true\n", new: ""}
  - {name: lives for two months, in: go, old: "ttl: 8h", new: "ttl: 60d"}
  - {name: lives for a year, in: api, old: "ttl: 30m", new: "ttl: 365d"}
  - {name: types seconds for hours, in: node, old: "ttl: 4h", new: "ttl: 4s"}
