// The two things that a Windows library would take from a C runtime. With these it needs none.
#if defined(_WIN32)

int DllMainCRTStartup(void) { return 1; }

#if defined(__x86_64__)
// Windows grows a stack one page at a time, so the compiler calls this before it takes a large
// frame. It touches each page of the rax bytes below the caller's stack, and changes no register.
__asm__(
    ".globl ___chkstk_ms\n"
    "___chkstk_ms:\n"
    "    push %rcx\n"
    "    push %rax\n"
    "    lea 24(%rsp), %rcx\n"
    "1:  sub $4096, %rcx\n"
    "    test %eax, (%rcx)\n"
    "    sub $4096, %rax\n"
    "    jg 1b\n"
    "    pop %rax\n"
    "    pop %rcx\n"
    "    ret\n");
#endif
#endif
