openapi: 3.0.3
info:
  title: nodeops machine provider
  version: v1
  description: |
    What a server implements to make and destroy machines for nodeops.

    Any call may be repeated, and calls may overlap. Answer within
    --provider-timeout (10 s) and in at most 64 KiB. 422 is a final refusal.
    Every reply not listed here, 404 and redirects included, is an error that is
    retried, and never means that a machine is gone.
security:
- bearer: []
paths:
  /v1/machines:
    post:
      operationId: launch
      summary: Add a machine to a pool
      description: One key means one machine, for ever. Save the key before making the machine.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key, pool]
              properties:
                key: {type: string, description: The operation's UID.}
                pool: {type: string, description: Whoever creates a Join chooses this. Treat it as untrusted.}
                zone: {type: string, description: Where the machine belongs. Empty means anywhere.}
      responses:
        "200":
          description: The key's machine. It need not have booted.
          content:
            application/json:
              schema:
                type: object
                required: [providerID]
                properties:
                  providerID: {$ref: "#/components/schemas/ProviderID"}
        "202":
          description: The machine has no provider ID yet. The call is repeated. Stop answering this before the machine can join.
        "422": {$ref: "#/components/responses/Refusal"}
    get:
      operationId: describe
      summary: Report on a machine
      description: Answer 422 for a machine that is not yours, and Gone for one that you have destroyed.
      parameters:
      - {name: providerID, in: query, required: true, schema: {$ref: "#/components/schemas/ProviderID"}}
      responses:
        "200":
          description: The machine.
          content:
            application/json:
              schema:
                type: object
                required: [state]
                properties:
                  state:
                    type: string
                    enum: [Running, Terminating, Gone]
                    description: A machine that is booting is Running. Gone promises that nothing runs on it any longer.
                  pool: {type: string, pattern: "^[ -~]{0,253}$", description: The pool that its replacement comes from.}
                  outdated: {type: boolean, description: The pool would now launch something else.}
        "422": {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: terminate
      summary: Destroy a machine, and do not replace it
      description: Exactly one of the parameters is sent.
      parameters:
      - {name: providerID, in: query, schema: {$ref: "#/components/schemas/ProviderID"}}
      - name: key
        in: query
        schema: {type: string}
        description: |
          Destroy what this key made, if anything, and retire the key, even one
          that you have never seen: its POST may still be on the way.
      responses:
        2XX:
          description: The machine is being destroyed, or there is none.
        "422": {$ref: "#/components/responses/Refusal"}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: The content of --provider-token-file.}
  schemas:
    ProviderID:
      type: string
      pattern: "^[!-~]{1,512}$"
      description: Exactly the spec.providerID of the machine's Node.
  responses:
    Refusal:
      description: A final no, which fails the operation.
      content:
        application/json:
          schema:
            type: object
            required: [message]
            properties:
              message: {type: string, description: Its first 256 characters are shown in the operation's status.}
