version: 1
ttl: 7d
files:
  read: [.]
  write: [src, tests/]
  edit: docs
  deny: ["*.pem", config/prod]
  readonly: [src/generated]
  unprotect: [.env.test]
exec:
  programs: any
  toolchains: [git]
  env: [CI]
  timeout: 10m
net:
  allow: [example.com, "*.example.org", "127.0.0.1:5432", "GET https://api.example.com/v1/"]
secrets:
  API_TOKEN: {hosts: [api.example.com]}
tools:
  send_email:
    args: {to: {one_of: [ops@example.com]}, subject: any, body: any, cc: {subset: [], optional: true}}
    max_calls: 3
    ask: true
  search: any
  ping: {args: {}, pin: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
  every:
    args:
      exact: {exact: é}
      one_of: {one_of: [1, true, null]}
      not_one_of: {not_one_of: [root]}
      contains: {contains: [a]}
      subset: {subset: [a, b]}
      range: {range: {min: 0, min_inclusive: false, max: 1.5, max_inclusive: true}}
      pattern: {pattern: "*@example.com"}
      all: {all: [{range: {min: 1}}, {not_one_of: [2]}]}
      any: {any: [{exact: 1}, {pattern: "a*"}]}
      paths: {paths: [/srv/data/]}
      programs: {programs: [/usr/bin/]}
      urls: {urls: ["https://example.com/v1/"]}
      "*": any
builtins:
  bash: {max_calls: 50}
  fetch: false
limits: {calls: 500, files_deleted: 20, bytes_written: 100MB, bytes_sent: 1MiB}
ask: [fs.delete]
