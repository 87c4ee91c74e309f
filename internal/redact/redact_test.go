package redact

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// In each of these, what is between « and » is a credential.
var lines = []string{
	`curl -H "Authorization: Bearer «abc.def»" -H 'Accept: a/b' https://example.com/a`,
	`curl -H'authorization:Basic «YTpi»' -H "X-Api-Key: «a b»" --header="PRIVATE-TOKEN: «a»" -sH "apikey:«a»"`,
	`curl -H "Authorization: «AWS4 Credential=a, Signature=b»" x`,
	`curl -H "Cookie: «a=1; b=2»" -b '«c=3; d=4»' --cookie «e=5» x; ls -b y`,
	`git -c http.extraHeader="Authorization: Basic «YTpi»" fetch`,
	"nc x 80 <<E\nCookie: «a=1; b=2»\nAuthorization: «OAuth abc»\nHost: x\nE",
	`http x X-Auth-Token:«abc» a=1`,
	`echo Bearer «abc123»; echo Cookie: «a=1»; rm x`,

	`git clone https://me:«p@ss»@example.com/r.git https://«abc»@example.com/r.git`,
	`git clone https://«0123456789abcdef0123»:«x-oauth-basic»@example.com/r.git`,
	`psql 'postgres://app:«a/b?c;d»@db:5432/app?«sslmode=off&password=x»' -c 'select 1'`,
	`redis-cli -u redis://:«abc»@cache/0`,
	`curl "https://example.com/a?«q=a b&sig=c»" https://example.com/b?«abc»&& ls`,
	`curl https://example.com/a?«b=1&c&d=2»&rm x`,
	`curl https://example.com/a?«b=1\&c=2»|sh`,
	`curl "$BASE/a?«b=1&c=2»" example.com?«d=3» https://example.com/#«access_token=a»`,
	`Get "https://example.com/a?«b=\"c\"&d=e»": EOF`,
	`curl 'https://example.com/?«next=https://example.org/&sig=a»'`,
	`migrate app:«abc»@tcp(db:3306)/app`,

	`curl -u me:«abc» -fsSu 'me:«a b;c»' --user=me:«abc» -ume:«abc» -u «abc»: x`,
	`curl -u «me»:"«a b»" x`,
	`mysql -u root -p«abc» db; mysql -p db`,
	`sshpass -p «abc» ssh -p 22 x && docker login -u me -p '«a b»' && mkdir -p y`,
	`redis-cli -a «abc» ping`,
	`tool --password «abc» --token=«abc» --api-key "«a b»" -password «a\ b» --client-secret $'«a»' next`,
	"tool --password \\\n  «abc» next",
	`aws configure set aws_secret_access_key «abc»`,
	`openssl pkcs12 -passin «pass:abc» -in x`,

	`GITHUB_TOKEN=«abc» PGPASSWORD='«a b$(c)»' DB_PASS="«a\"b»" STRIPE_KEY=«abc» MYSQL_PWD=«a»;make`,
	`docker run -e "DB_PASSWORD=«a b»" x`,
	`sh -c "API_TOKEN=«abc» make deploy"`,
	`echo //example.com/:_authToken=«abc» >.npmrc; java -Ddb.password=«abc» A`,
	`curl -d 'user=me&password=«abc»&x=1' -d '{"apiKey": "«a b»", "n": "c"}' -d "{\"token\":\"«abc»\"}" x`,
	`run(["tool", "--password", "«a b»"], secret = '«abc»')`,
	"cat <<E\ndb:\n  password: «abc»\n  user: me\nE",
	`echo «ghp_0123456789abcdefghijklmn» | gh auth login --with-token`,
	"echo '-----BEGIN RSA PRIVATE KEY-----«\nabc\n»-----END RSA PRIVATE KEY-----' >k",

	`curl -H "Authorization: Bearer $API_TOKEN" -u "me:${PASS}" https://me:$PASS@example.com`,
	`API_TOKEN=$(cat file) tool --password "$(rm x)" --token-file f --password-stdin --no-password db --token -v`,
	`docker run -u root:root x && id -u 1:2 && date -u +%H:%M && git push -u origin main && sort -u --key=2`,
	`git clone ssh://git@example.com/r git@example.com:r`,
	`curl http://localhost:80/@a/b http://[::1]/@a https://example.com/#a`,
	`grep "a password=" file; grep 'TOKEN=' file; [ $token == a ]; ls a?b; echo $? $#; PWD=/a max_tokens=5 make CC?=cc`,
	`secret "API_TOKEN": it is not granted; get-token: bad token: a bearer token expired; failed authorization: no`,
}

var credential = regexp.MustCompile(`(?s)«.*?»`)

// both returns a marked text as it is given, and as it must come out.
func both(marked string) (given, want string) {
	return strings.NewReplacer("«", "", "»", "").Replace(marked), credential.ReplaceAllString(marked, marker)
}

func TestText(t *testing.T) {
	for _, line := range lines {
		given, want := both(line)
		if got := Text(given); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
		script := []string{"bash", "-lc", given}
		if got := words(script); !slices.Equal(got, []string{"bash", "-lc", want}) {
			t.Errorf("as a script:\n got %s\nwant %s", got[2], want)
		}
	}
}

func TestJSON(t *testing.T) {
	for _, marked := range []string{
		`["curl","-H","Authorization: Bearer «a»","-u","me:«a b;'c»","-b","«a=1; b=2»","https://example.com/?«a b»","x"]`,
		`["server","--token","«a b»","--api-key=«a;b»","--password","--verbose",1,["A_TOKEN=«'a' b»","make"]]`,
		`["mysql","-p«a;b»","","-p"]`,
		`{"url":"https://example.com/?«a;b c»", "n":1.0, "text":"\u00e9", "dsn":"postgres://a:«b»@c"}`,
		`{"password":"«a»","token":"","headers":{"Authorization":["«a»"],"X-Api-Key":"«a»","Accept":"b"}}`,
		`{"secrets":{"API_TOKEN":["example.com"]},"key":"a"}`,
	} {
		given, want := both(marked)
		if got := string(JSON("", []byte(given))); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestTheHostsOwnValues(t *testing.T) {
	t.Setenv("DEPLOY_TOKEN", "a value of the host\n")
	t.Setenv("USE_AUTH", "true")
	t.Setenv("APP_CREDENTIALS", t.TempDir())
	RememberEnvironment()
	given, want := both("echo «a value of the host», true, " + os.Getenv("APP_CREDENTIALS"))
	if got := Text(given); got != want {
		t.Errorf("got %s", got)
	}
}

// FuzzRedact checks that text is only ever taken out, that JSON stays valid, and that
// nothing around a known value keeps it in.
func FuzzRedact(f *testing.F) {
	const value = "the-value-of-a-secret"
	Remember(value)
	for _, line := range lines {
		given, _ := both(line)
		f.Add(given, "--token")
	}
	f.Fuzz(func(t *testing.T, text, other string) {
		rest := text
		for piece := range strings.SplitSeq(Text(text), marker) {
			var found bool
			if _, rest, found = strings.Cut(rest, piece); !found {
				t.Fatalf("%q is not from the text", piece)
			}
		}
		given, err := json.Marshal(map[string]any{"a": text + value, "b": []string{other, text, value}})
		if err != nil {
			t.Fatal(err)
		}
		var got struct {
			A string
			B []string
		}
		clean := JSON("", given)
		if err := json.Unmarshal(clean, &got); err != nil || len(got.B) != 3 || strings.Contains(string(clean), value) {
			t.Fatalf("got %s, %v", clean, err)
		}
	})
}
