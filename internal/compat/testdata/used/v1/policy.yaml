
files: {write: .}
exec: {programs: any, toolchains: [], sockets: [/run/db.sock], publish: [5173]}
tools:
  inbox: any
  mail: {args: {to: {each: {email: [example.com]}}, body: {all: [{length: {max: 99}}, {links: {vouched: site}}]}}}
  refund:
    args: {tenant: {claim: tenant}, order: {fields: {id: {regex: "INV-[0-9]+"}}}, amount: any}
    max_calls: {max: 9, per: 1h, by: subject}
    sum: {amount: {max: 100, per: 24h, by: tenant}}
    ask: {unless: {amount: {range: {max: 10}}}}
flow:
  untrusted: {from: {tools: inbox}, then: {tools: {mail: any, refund: any}}, else: deny}
vouch:
  site: {tool: inbox, path: $.site}
