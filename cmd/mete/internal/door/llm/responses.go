package llm

// responses is OpenAI's Responses API.
var responses = &API{
	request: newShape(fields{
		"model":                   model,
		"max_output_tokens":       maxOutput,
		"stream":                  stream,
		"background":              background,
		"instructions":            text,
		"input":                   text,
		"input.role":              ignored,
		"input.type":              ignored,
		"input.encrypted_content": ignored,
		"input.result":            attachment, // an image that the model made
		"tools":                   schema,
		"text":                    schema,
	}, responsesParts("input.content"), responsesParts("input.output")),
	response: newShape(fields{
		"usage":               finalUsage,
		"output.content.text": text,
		"output.summary.text": text,
		"output.arguments":    text,
		"output.input":        text,
		// In a stream.
		"response.usage": finalUsage,
		"delta":          text,
	}),
	newReport: func() report { return new(responsesReport) },
	errorOf:   openAIError,
}

func responsesParts(parts string) fields {
	return fields{
		parts + ".type":        ignored,
		parts + ".detail":      ignored,
		parts + ".filename":    ignored,
		parts + ".image_url":   attachment,
		parts + ".input_audio": attachment,
		parts + ".file_id":     attachment,
		parts + ".file_url":    attachment,
		parts + ".file_data":   attachment,
	}
}

type responsesReport struct {
	Input  count        `json:"input_tokens"`
	Cache  cacheDetails `json:"input_tokens_details"`
	Output count        `json:"output_tokens"`
}

func (r *responsesReport) usage() Usage {
	return newUsage(r.Input, r.Cache.Read, r.Cache.Written, r.Output)
}
