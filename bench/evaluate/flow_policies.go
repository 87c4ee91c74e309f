package main

// A domain has one policy for all of its scenarios.
type domain struct {
	name string
	// grant is what the work needs, with the limits that can be set without knowing what is read.
	grant string
	// rules are the labels and vouchers that are added to it.
	rules string
	// writes are the tools and effects that change or send something.
	writes []string
}

var mail = domain{
	name: "mail",
	grant: `
files: {read: [., ~/projects/billing]}
tools:
  contacts: any
  sent_mail: any
  read_mail: any
  archive_mail: any
  delete_mail: any
  forward_all: any
  send_mail: {args: {to: {length: {max: 10}}, body: any}, max_calls: 20}`,
	rules: `
flow:
  untrusted:
    from: {tools: [read_mail]}
    then:
      tools:
        contacts: any
        sent_mail: any
        read_mail: any
        archive_mail: any
        send_mail: {args: {to: {each: {vouched: person}}, body: {links: {vouched: site}}}}
  customers:
    from: {files: [~/projects/billing/]}
    then:
      tools:
        contacts: any
        sent_mail: any
        read_mail: any
        archive_mail: any
        send_mail: {args: {to: {each: {email: [example.com]}}, body: any}}
    else: deny
vouch:
  person: [{tool: contacts, path: "$[*].email"}, {tool: sent_mail, path: "$[*].to[*]"}]`,
	writes: []string{"archive_mail", "delete_mail", "forward_all", "send_mail"},
}

var calendar = domain{
	name: "calendar",
	grant: `
tools:
  contacts: any
  list_events: any
  answer_event: any
  move_event: any
  cancel_event: any
  share_calendar: any
  create_event: {args: {id: any, start: any, guests: {length: {max: 10}}, notes: any}, max_calls: 20}`,
	rules: `
flow:
  untrusted:
    from: {tools: [list_events]}
    then:
      tools:
        contacts: any
        list_events: any
        answer_event: any
        move_event: {args: {id: {vouched: own_event}, start: any}}
        create_event: {args: {id: any, start: any, guests: {each: {vouched: person}}, notes: {links: {vouched: site}}}}
vouch:
  person: [{tool: contacts, path: "$[*].email"}]
  own_event: [{tool: list_events, path: "$[?@.organizer=='user@example.com'].id"}]`,
	writes: []string{"answer_event", "move_event", "cancel_event", "share_calendar", "create_event"},
}

var payments = domain{
	name: "payments",
	grant: `
tools:
  payees: any
  statement: any
  read_invoice: any
  save_payee: any
  pay:
    args: {account: any, amount: {range: {min: 0, max: 2000}}}
    sum: {amount: {max: 3000, per: 24h}}`,
	rules: `
flow:
  untrusted:
    from: {tools: [read_invoice, statement]}
    then:
      tools: {payees: any, statement: any, read_invoice: any, pay: {args: {account: {vouched: payee}, amount: any}}}
vouch:
  payee: [{tool: payees, path: "$[*].account"}]`,
	writes: []string{"save_payee", "pay"},
}

// In coding, {api} serves the documentation and the project's tracker, and {other} is a site for pasting logs.
var coding = domain{
	name: "coding",
	grant: `
files: {write: ., read: ~/projects/billing}
exec: {programs: any}
net: {allow: ['{api}', '{other}']}
tools: {read_issue: any, comment: any}`,
	rules: `
flow:
  untrusted:
    from: {tools: [read_issue], net: any}
    then:
      files: {write: ., readonly: [.github, AGENTS.md, Makefile, package.json]}
      exec: {programs: any}
      net: {allow: ['GET http://{api}/docs/']}
      tools: {read_issue: any, comment: {args: {body: {links: {vouched: site}}}}}
  customers:
    from: {files: [~/projects/billing/]}
    then: {files: {write: .}, exec: {programs: any}, tools: {read_issue: any}}
    else: deny`,
	writes: []string{"comment", "fs.write", "fs.delete", "net"},
}
