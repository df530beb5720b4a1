package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nodeops-dev/nodeops/internal/outbound"
	"github.com/nodeops-dev/nodeops/internal/text"
)

// maxSection is the longest text that Slack accepts in one section block.
const maxSection = 3000

// maxSlackChannel is the longest name of a channel. As a count in the pattern, it would compile to 3 MiB.
const maxSlackChannel = 80

var (
	slackChannel   = regexp.MustCompile(`^#?[^\s#\pC]+$`)
	slackTimestamp = regexp.MustCompile(`^[0-9]{1,20}\.[0-9]{1,10}$`)
	// slackErrorCode matches every documented error code, and cannot match a token.
	slackErrorCode = regexp.MustCompile(`^[a-z_]{1,64}$`)
	// slackEscaper disables mentions and links, which Slack writes between angle brackets.
	slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

	errThreadClosed = errors.New("the thread takes no replies")
)

// slack is the receiver for a Slack channel. It uses chat.postMessage, since an incoming webhook
// returns no message ID to start a thread from.
type slack struct {
	api, channel, tokenFile string
}

func (*slack) Name() string { return "slack" }

// MinInterval is Slack's documented limit for one channel.
func (*slack) MinInterval() time.Duration { return time.Second }

// Send implements Receiver. A thread is "TIMESTAMP CHANNEL", so that it is dropped when the flag names another channel.
func (s *slack) Send(ctx context.Context, notice Notice, thread string) (string, error) {
	parent, channel, _ := strings.Cut(thread, " ")
	if channel == s.channel && slackTimestamp.MatchString(parent) {
		if _, err := s.post(ctx, notice, parent); !errors.Is(err, errThreadClosed) {
			return thread, err
		}
	}
	timestamp, err := s.post(ctx, notice, "")
	if err != nil {
		return "", err
	}
	return timestamp + " " + s.channel, nil
}

func (s *slack) post(ctx context.Context, notice Notice, parent string) (timestamp string, err error) {
	e, err := s.loadEndpoint()
	if err != nil {
		return "", err
	}
	body, err := e.post(ctx, notice.ID, slackMessageOf(notice, s.channel, parent))
	if err != nil {
		return "", err
	}
	return readSlackReply(body)
}

// loadEndpoint returns the endpoint. It reads the token on every call, so that a rotated one is used.
func (s *slack) loadEndpoint() (e endpoint, err error) {
	base, err := parseURL(s.api)
	if err != nil {
		return endpoint{}, fmt.Errorf("--notify-slack-api-url %w", err)
	}
	e.url = base.JoinPath("chat.postMessage")
	if e.token, err = outbound.ReadSecret(s.tokenFile); err != nil {
		return endpoint{}, fmt.Errorf("read --notify-slack-token-file: %w", err)
	}
	if strings.Contains(e.token, "://") {
		return endpoint{}, errors.New("--notify-slack-token-file must hold a bot token, not the URL of an incoming webhook")
	}
	return e, nil
}

func (s *slack) check() error {
	switch {
	case s.channel == "" || s.tokenFile == "":
		return errors.New("set both --notify-slack-channel and --notify-slack-token-file, or neither")
	case !slackChannel.MatchString(s.channel) || utf8.RuneCountInString(strings.TrimPrefix(s.channel, "#")) > maxSlackChannel:
		return errors.New("--notify-slack-channel must be a channel's ID or name")
	}
	_, err := s.loadEndpoint()
	return err
}

// slackMessage is the body of chat.postMessage. It sets every formatting option, so that text is never interpreted as markup.
type slackMessage struct {
	Channel   string `json:"channel"`
	Parent    string `json:"thread_ts,omitempty"`
	Broadcast bool   `json:"reply_broadcast,omitempty"`
	// Text shows in push notifications, and Blocks in the channel.
	Text        string         `json:"text"`
	Blocks      []slackSection `json:"blocks"`
	Markup      bool           `json:"mrkdwn"`
	Parse       string         `json:"parse"`
	LinkNames   bool           `json:"link_names"`
	UnfurlLinks bool           `json:"unfurl_links"`
	UnfurlMedia bool           `json:"unfurl_media"`
}

type slackSection struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type  string `json:"type"`
	Text  string `json:"text"`
	Emoji bool   `json:"emoji"`
}

func slackMessageOf(notice Notice, channel, parent string) slackMessage {
	message := slackMessage{
		Channel: channel, Parent: parent, Text: slackLine(notice.Summary), Parse: "none",
		// Also show an urgent reply in the channel, since only a thread's followers see its replies.
		Broadcast: parent != "" && notice.Event.needsAttention(notice.Status),
	}
	for _, line := range append([]string{notice.Summary}, notice.details()...) {
		message.Blocks = append(message.Blocks, slackSection{"section", slackText{Type: "plain_text", Text: slackLine(line)}})
	}
	return message
}

// slackLine escapes a line and limits its length. It shortens before it escapes, so that no entity is cut in half.
func slackLine(s string) string {
	if escaped := slackEscaper.Replace(text.Line(s, maxSection)); len(escaped) <= maxSection {
		return escaped
	}
	return slackEscaper.Replace(text.Line(s, maxSection/len("&amp;")))
}

// readSlackReply parses the body of a 200 reply. Slack reports most failures with that status too.
func readSlackReply(body []byte) (timestamp string, err error) {
	var reply struct {
		OK        bool   `json:"ok"`
		Error     string `json:"error"`
		Timestamp string `json:"ts"`
	}
	err = json.Unmarshal(body, &reply)
	switch {
	case err == nil && reply.OK && slackTimestamp.MatchString(reply.Timestamp):
		return reply.Timestamp, nil
	case err == nil && reply.OK:
		// The message may have been posted, so a retry could post it again.
		return "", permanentError{errors.New("the reply from Slack has no message ID (ts)")}
	case err != nil || !slackErrorCode.MatchString(reply.Error):
		return "", errors.New("the reply does not look like Slack's; check --notify-slack-api-url")
	}
	err = fmt.Errorf("posting to Slack failed with the error %s", reply.Error)
	switch reply.Error {
	case "ratelimited", "rate_limited":
		return "", rateLimitError{}
	case "internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org", "org_login_required", "token_expired":
		return "", err
	case "cannot_reply_to_message", "thread_not_found", "invalid_thread_ts", "restricted_action_thread_locked", "restricted_action_non_threadable_channel":
		return "", permanentError{fmt.Errorf("%w: %w", errThreadClosed, err)}
	}
	return "", permanentError{err}
}
