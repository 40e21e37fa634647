package llm

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"
)

// A call is one question to a model, and what came back.
type call struct {
	url, key      string
	model, prompt string
	image         []byte
	tool, stream  bool
	onText        func() // called for each piece of the answer

	attempts   atomic.Int64
	text       string
	toolCalled string
}

const maxOutput = 500

func (c *call) hear(text string) {
	c.text += text
	if text != "" && c.onText != nil {
		c.onText()
	}
}

// direct heeds no proxy in the environment.
var direct = &http.Transport{DisableKeepAlives: true}

// RoundTrip counts the client's attempts.
func (c *call) RoundTrip(r *http.Request) (*http.Response, error) {
	c.attempts.Add(1)
	return direct.RoundTrip(r)
}

func (c *call) imageText() string { return base64.StdEncoding.EncodeToString(c.image) }
func (c *call) imageURL() string  { return "data:image/png;base64," + c.imageText() }

// A client makes calls to one API with its official library.
type client struct {
	name    string
	ask     func(context.Context, *call) error
	retries bool // by default
}

var clients = []client{
	{name: "chat", ask: askChat, retries: true},
	{name: "responses", ask: askResponses, retries: true},
	{name: "anthropic", ask: askAnthropic, retries: true},
	{name: "gemini", ask: askGemini},
}

// reported returns the status and the kind in an error of a library's own type.
func reported(err error) (status int, kind string) {
	if e, ok := errors.AsType[*openai.Error](err); ok {
		return e.StatusCode, e.Code
	}
	if e, ok := errors.AsType[*anthropic.Error](err); ok {
		return e.StatusCode, string(e.Type())
	}
	if e, ok := errors.AsType[genai.APIError](err); ok {
		return e.Code, e.Status
	}
	return 0, ""
}

func (c *call) openAI() *openai.Client {
	return new(openai.NewClient(
		openaioption.WithBaseURL(c.url+"/v1"),
		openaioption.WithAPIKey(c.key),
		openaioption.WithHTTPClient(&http.Client{Transport: c})))
}

func askChat(ctx context.Context, c *call) error {
	parts := []openai.ChatCompletionContentPartUnionParam{openai.TextContentPart(c.prompt)}
	if c.image != nil {
		parts = append(parts, openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: c.imageURL()}))
	}
	params := openai.ChatCompletionNewParams{
		Model:               c.model,
		Messages:            []openai.ChatCompletionMessageParamUnion{openai.UserMessage(parts)},
		MaxCompletionTokens: openai.Int(maxOutput),
	}
	if c.tool {
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: toolName}))
	}
	if !c.stream {
		completion, err := c.openAI().Chat.Completions.New(ctx, params)
		if err != nil {
			return err
		}
		c.hear(completion.Choices[0].Message.Content)
		for _, called := range completion.Choices[0].Message.ToolCalls {
			c.toolCalled = called.Function.Name
		}
		return nil
	}

	stream := c.openAI().Chat.Completions.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		choices := stream.Current().Choices
		if len(choices) == 0 {
			return errors.New("got a chunk of usage without asking for it")
		}
		c.hear(choices[0].Delta.Content)
		for _, called := range choices[0].Delta.ToolCalls {
			c.toolCalled = called.Function.Name
		}
	}
	return stream.Err()
}

func askResponses(ctx context.Context, c *call) error {
	parts := responses.ResponseInputMessageContentListParam{responses.ResponseInputContentParamOfInputText(c.prompt)}
	if c.image != nil {
		image := &responses.ResponseInputImageParam{ImageURL: openai.String(c.imageURL())}
		parts = append(parts, responses.ResponseInputContentUnionParam{OfInputImage: image})
	}
	params := responses.ResponseNewParams{Model: c.model, MaxOutputTokens: openai.Int(maxOutput)}
	params.Input.OfInputItemList = responses.ResponseInputParam{responses.ResponseInputItemParamOfMessage(parts, "user")}
	if c.tool {
		params.Tools = []responses.ToolUnionParam{{OfFunction: &responses.FunctionToolParam{Name: toolName}}}
	}
	noteTools := func(response responses.Response) {
		for _, item := range response.Output {
			c.toolCalled = item.Name
		}
	}
	if !c.stream {
		response, err := c.openAI().Responses.New(ctx, params)
		if err != nil {
			return err
		}
		c.hear(response.OutputText())
		noteTools(*response)
		return nil
	}

	stream := c.openAI().Responses.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		event := stream.Current()
		if event.Type == "error" {
			return errors.New(event.Message)
		}
		c.hear(event.Delta)
		noteTools(event.Response)
	}
	return stream.Err()
}

func (c *call) anthropic() *anthropic.Client {
	return new(anthropic.NewClient(
		anthropicoption.WithoutEnvironmentDefaults(),
		anthropicoption.WithBaseURL(c.url),
		anthropicoption.WithAPIKey(c.key),
		anthropicoption.WithHTTPClient(&http.Client{Transport: c})))
}

func askAnthropic(ctx context.Context, c *call) error {
	blocks := []anthropic.ContentBlockParamUnion{anthropic.NewTextBlock(c.prompt)}
	if c.image != nil {
		blocks = append(blocks, anthropic.NewImageBlockBase64("image/png", c.imageText()))
	}
	params := anthropic.MessageNewParams{
		Model:     c.model,
		Messages:  []anthropic.MessageParam{anthropic.NewUserMessage(blocks...)},
		MaxTokens: maxOutput,
	}
	if c.tool {
		params.Tools = append(params.Tools, anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{}, toolName))
	}
	if !c.stream {
		message, err := c.anthropic().Messages.New(ctx, params)
		if err != nil {
			return err
		}
		for _, block := range message.Content {
			c.hear(block.Text)
			c.toolCalled += block.Name
		}
		return nil
	}

	stream := c.anthropic().Messages.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		event := stream.Current()
		c.hear(event.Delta.Text)
		c.toolCalled += event.ContentBlock.Name
	}
	return stream.Err()
}

func (c *call) gemini(ctx context.Context) *genai.Client {
	return must(genai.NewClient(ctx, &genai.ClientConfig{
		Backend:     genai.BackendGeminiAPI,
		APIKey:      c.key,
		HTTPClient:  &http.Client{Transport: c},
		HTTPOptions: genai.HTTPOptions{BaseURL: c.url},
	}))
}

func askGemini(ctx context.Context, c *call) error {
	contents := genai.Text(c.prompt)
	if c.image != nil {
		contents[0].Parts = append(contents[0].Parts, genai.NewPartFromBytes(c.image, "image/png"))
	}
	config := &genai.GenerateContentConfig{MaxOutputTokens: maxOutput}
	if c.tool {
		config.Tools = []*genai.Tool{{FunctionDeclarations: []*genai.FunctionDeclaration{{Name: toolName}}}}
	}
	note := func(response *genai.GenerateContentResponse) {
		for _, part := range response.Candidates[0].Content.Parts {
			c.hear(part.Text)
		}
		for _, called := range response.FunctionCalls() {
			c.toolCalled = called.Name
		}
	}
	if !c.stream {
		response, err := c.gemini(ctx).Models.GenerateContent(ctx, c.model, contents, config)
		if err != nil {
			return err
		}
		note(response)
		return nil
	}

	for response, err := range c.gemini(ctx).Models.GenerateContentStream(ctx, c.model, contents, config) {
		if err != nil {
			return err
		}
		note(response)
	}
	return nil
}
