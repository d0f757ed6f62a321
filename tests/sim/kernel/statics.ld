/* Gathers the library's writable variables, so that each simulated process can have its own. */
SECTIONS
{
  .library_statics : {
    library_statics = .;
    /* No simulated rank uses a device, and the table of drivers would take long to copy. */
    EXCLUDE_FILE(*liballmesh.a:driver.c.o) *liballmesh.a:*(.data .data.rel .data.rel.local .bss COMMON)
    library_statics_end = .;
  }
}
INSERT AFTER .data;
