import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-eval": "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["interop/**"], languageOptions: { globals: globals.node } },
  { files: ["crates/**", "interop/browser/support/in-page.js"], languageOptions: { globals: globals.browser } },
];
