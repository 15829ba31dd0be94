name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          # Use the oldest runners: a binary requires a libc at least as new as the build host's.
          - { target: x86_64-unknown-linux-gnu, os: ubuntu-22.04 }
          - { target: aarch64-unknown-linux-gnu, os: ubuntu-22.04-arm }
          - { target: aarch64-apple-darwin, os: macos-15 }
          - { target: x86_64-apple-darwin, os: macos-15-intel }
          - { target: x86_64-pc-windows-msvc, os: windows-2022, suffix: .exe }
    runs-on: ${{ matrix.os }}
    env:
      BINARY: target/${{ matrix.target }}/dist/farthing${{ matrix.suffix }}
      TARGET: ${{ matrix.target }}
    steps:
      # The binary embeds the skill through a symlink.
      - run: git config --global core.symlinks true && git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal --target "$TARGET" --no-self-update
      - run: cargo +stable build --profile dist --locked --bin farthing --target "$TARGET"
      - name: Run the demo on the embedded chains
        run: '"$BINARY" demo'
      - name: Archive
        run: |
          mkdir "farthing-$TARGET" dist
          cp "$BINARY" README.md LICENSE-* "farthing-$TARGET"
          if [ "$RUNNER_OS" = Windows ]; then
            7z a "dist/farthing-$TARGET.zip" "farthing-$TARGET"
          else
            tar -czf "dist/farthing-$TARGET.tar.gz" "farthing-$TARGET"
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal --no-self-update
      - run: cargo +stable test --locked

  release:
    needs: [build, test]
    # macOS provides lipo, which merges the two macOS binaries into a universal binary.
    runs-on: macos-15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: packaging/stamp "$GITHUB_REPOSITORY" "$GITHUB_REF_NAME"
      - name: Bundle for Claude Desktop
        run: |
          for archive in dist/*; do tar -xf "$archive"; done
          lipo -create -output farthing-macos farthing-*-apple-darwin/farthing
          packaging/mcpb/bundle farthing-macos farthing-x86_64-unknown-linux-gnu/farthing \
            farthing-x86_64-pc-windows-msvc/farthing.exe dist/farthing.mcpb
      - name: Add the bundle to server.json
        run: |
          jq --arg url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME/farthing.mcpb" \
            --arg hash "$(shasum -a 256 dist/farthing.mcpb | cut -d ' ' -f 1)" \
            '.packages += [{registryType: "mcpb", identifier: $url, fileSha256: $hash, transport: {type: "stdio"}}]' \
            server.json > dist/server.json
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && shasum -a 256 farthing* server.json > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes

  # Published versions are immutable in both registries, so this job runs only if the repository variable PUBLISH is `true`.
  registries:
    needs: release
    if: vars.PUBLISH == 'true'
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal --no-self-update
      - run: packaging/stamp "$GITHUB_REPOSITORY" "$GITHUB_REF_NAME"
      - name: Publish the crates
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
        run: cargo +stable publish --workspace --locked --allow-dirty
      - name: Publish to the MCP Registry
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release download "$GITHUB_REF_NAME" --pattern server.json --clobber
          gh release download --repo modelcontextprotocol/registry --pattern mcp-publisher_linux_amd64.tar.gz --output - \
            | tar -xz mcp-publisher
          ./mcp-publisher login github-oidc
          ./mcp-publisher publish
