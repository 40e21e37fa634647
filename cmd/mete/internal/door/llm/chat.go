package llm

// chat is OpenAI's chat completions.
var chat = &API{
	request: newShape(openAIStream, fields{
		"model":                        model,
		"max_tokens":                   maxOutput,
		"max_completion_tokens":        maxOutput,
		"n":                            choices,
		"messages":                     text,
		"messages.role":                ignored,
		"messages.content.type":        ignored,
		"messages.content.image_url":   attachment,
		"messages.content.video_url":   attachment,
		"messages.content.audio_url":   attachment,
		"messages.content.input_audio": attachment,
		"messages.content.file":        attachment,
		"tools":                        schema,
		"functions":                    schema,
		"response_format":              schema,
	}),
	response: newShape(openAIChunk, chatOutput("choices.message"), chatOutput("choices.delta")),

	newReport: newCompletionReport,
	errorOf:   openAIError,
}

func chatOutput(message string) fields {
	return fields{
		message + ".content":             text,
		message + ".refusal":             text,
		message + ".reasoning":           text,
		message + ".reasoning_content":   text,
		message + ".audio.transcript":    text,
		message + ".function_call":       text,
		message + ".tool_calls.function": text,
		message + ".tool_calls.custom":   text,
	}
}
