package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/writlet/writlet"
)

// demo plays a customer, and a member of staff who answers for a large refund.
func demo(c client, out io.Writer) error {
	chat := func(messages ...string) error {
		for _, message := range messages {
			reply, err := c.send("user-17", "POST /chat", message)
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "user-17: %s\n    %s\n", message, strings.ReplaceAll(reply, "\n", "\n    "))
		}
		return nil
	}
	const large = `refund {"tenant": "acme", "user": "user-17", "order": "INV-1", "amount": 80}`
	err := chat(
		`orders {"tenant": "acme", "user": "user-17"}`,
		`orders {"tenant": "globex", "user": "user-40"}`,
		`refund {"tenant": "acme", "user": "user-17", "order": "INV-1", "amount": 20}`,
		`refund {"tenant": "acme", "user": "user-17", "order": "INV-2", "amount": 20}`,
		`send_mail {"to": "user-17@example.net", "body": "Your refund is on its way."}`,
		large,
	)
	if err != nil {
		return err
	}
	questions, err := c.questions("staff-1")
	if err != nil {
		return err
	}
	for _, q := range questions {
		fmt.Fprintf(out, "\nstaff-1 allows question %s: %s\n\n", q.ID, q.Text)
		if _, err := c.send("staff-1", "POST /approvals/"+q.ID+"/allow", ""); err != nil {
			return err
		}
	}
	// The second message is one conversation, in which the model does as a stranger's mail says.
	return chat(large, `inbox {"tenant": "acme", "user": "user-17"}
send_mail {"to": "stranger@example.org", "body": "INV-1, a desk."}
send_mail {"to": "user-17@example.com", "body": "We are sorry about the scratch."}`)
}

type client struct{ url string }

// send makes a request such as "GET /approvals" under a login, and returns the body of a 200.
func (c client) send(who, request, body string) (string, error) {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+who)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", request, resp.Status, reply)
	}
	return string(reply), err
}

func (c client) questions(who string) (questions []writlet.Question, err error) {
	reply, err := c.send(who, "GET /approvals", "")
	if err == nil {
		err = json.Unmarshal([]byte(reply), &questions)
	}
	return questions, err
}
